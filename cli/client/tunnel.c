/* libcurl makes the connection, through TLS and any proxy, and then only sends and receives bytes. */
#include "cli/client/tunnel.h"

#include "paddock/base/memory.h"
#include "paddock/http/easy.h"
#include "paddock/http/upgrade_client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#define ANSWER_MS 120000
#define REFUSAL_MAX (16 * KIB)
#define BUFFER_SIZE (64 * KIB)

struct tunnel {
    CURL *curl;
    int remote, local;
};

/* More is read only when all of `data` has been written, so a slow receiver slows the sender. */
struct direction {
    char data[BUFFER_SIZE];
    size_t start, end;
    bool ended;
};

/* Both give a count of bytes, or -1 with errno set; EAGAIN means later. */
static ssize_t take(const struct tunnel *tunnel, int fd, void *data, size_t size)
{
    if (fd == tunnel->local)
        return recv(fd, data, size, MSG_DONTWAIT);
    CURLcode code = curl_easy_recv(tunnel->curl, data, size, &size);
    errno = code == CURLE_AGAIN ? EAGAIN : ECONNRESET;
    return code ? -1 : (ssize_t)size;
}

static ssize_t give(const struct tunnel *tunnel, int fd, const void *data, size_t size)
{
    if (fd == tunnel->local)
        return send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    CURLcode code = curl_easy_send(tunnel->curl, data, size, &size);
    errno = code == CURLE_AGAIN ? EAGAIN : ECONNRESET;
    return code ? -1 : (ssize_t)size;
}

static bool await(int fd, short events)
{
    return errno == EAGAIN && poll(&(struct pollfd){.fd = fd, .events = events}, 1, ANSWER_MS) > 0;
}

static void write_request(struct evbuffer *out, const struct client *client, const char *path)
{
    const char *authority = strstr(client->url, "://") + 3, *prefix = strchrnul(authority, '/');
    int prefix_length = (int)strlen(prefix);
    while (prefix_length && prefix[prefix_length - 1] == '/')
        prefix_length--;
    AUTO_FREE char *host = xprintf("%.*s", (int)(prefix - authority), authority);
    AUTO_FREE char *whole_path = xprintf("%.*s%s", prefix_length, prefix, path);
    AUTO_HEADERS struct curl_slist *headers = client_headers(client);
    upgrade_client_write(
        out, &(struct upgrade_request){
                 .host = host, .path = whole_path, .protocol = "paddock-tunnel", .headers = headers});
}

static bool send_all(const struct tunnel *tunnel, struct evbuffer *out)
{
    while (evbuffer_get_length(out)) {
        ssize_t sent = give(tunnel, tunnel->remote, evbuffer_pullup(out, -1), evbuffer_get_length(out));
        if (sent < 0 && !await(tunnel->remote, POLLOUT))
            return false;
        evbuffer_drain(out, sent < 0 ? 0 : sent);
    }
    return true;
}

/* Waits for more of the answer. Returns false if the connection ended or stayed silent. */
static bool receive_more(const struct tunnel *tunnel, struct evbuffer *in)
{
    char data[BUFFER_SIZE];
    ssize_t got;
    while ((got = take(tunnel, tunnel->remote, data, sizeof data)) < 0)
        if (!await(tunnel->remote, POLLIN))
            return false;
    return got && !evbuffer_add(in, data, got);
}

/* Afterwards `buffer` holds what the sandbox sent right behind the answer: less than one read. */
static int upgrade(const struct tunnel *tunnel, const struct client *client, const char *path,
                   struct evbuffer *buffer, struct error *err)
{
    struct upgrade_answer answer;
    int taken = 0;
    write_request(buffer, client, path);
    if (!send_all(tunnel, buffer))
        return fail(err, "unreachable", "lost the connection to the server");
    while (!taken && receive_more(tunnel, buffer))
        taken = upgrade_client_read(buffer, &answer);
    if (taken < 1)
        return fail(err, "unreachable", "the server did not answer");
    if (answer.status == UPGRADE_CLIENT_ACCEPTED)
        return 0;
    while (evbuffer_get_length(buffer) < MIN(answer.body_size, REFUSAL_MAX) && receive_more(tunnel, buffer))
        continue;
    return client_problem(answer.status, (char *)evbuffer_pullup(buffer, -1),
                          MIN(answer.body_size, evbuffer_get_length(buffer)), err);
}

/* Reads or writes once. Gives 1 if it moved something, -1 if a side broke, or 0 if it would block: `from` or
 * `to` then holds the event to wait for. */
static int advance(const struct tunnel *tunnel, struct direction *direction, struct pollfd *from,
                   struct pollfd *to)
{
    if (direction->ended)
        return 0;
    bool empty = direction->start == direction->end;
    ssize_t count =
        empty ? take(tunnel, from->fd, direction->data, sizeof direction->data)
              : give(tunnel, to->fd, direction->data + direction->start, direction->end - direction->start);
    if (count < 0) {
        (empty ? from : to)->events |= empty ? POLLIN : POLLOUT;
        return errno == EAGAIN ? 0 : -1;
    }
    direction->start = empty ? 0 : direction->start + count;
    direction->end = empty ? (size_t)count : direction->end;
    if ((direction->ended = empty && !count))
        shutdown(to->fd, SHUT_WR);
    return 1;
}

static void pump(const struct tunnel *tunnel, struct evbuffer *early)
{
    struct direction out = {0}, in = {0};
    in.end = evbuffer_remove(early, in.data, sizeof in.data);
    while (!out.ended || !in.ended) {
        struct pollfd sides[] = {{.fd = tunnel->local}, {.fd = tunnel->remote}};
        int sent = advance(tunnel, &out, &sides[0], &sides[1]),
            received = advance(tunnel, &in, &sides[1], &sides[0]);
        if (received < 0)
            return;
        /* The sandbox may have answered before it stopped reading. */
        out.ended |= sent < 0;
        for (size_t i = 0; i < COUNT(sides); i++)
            sides[i].fd = sides[i].events ? sides[i].fd : -1;
        if (!sent && !received)
            poll(sides, COUNT(sides), -1);
    }
}

int tunnel_carry(const struct client *client, const char *path, int socket, struct error *err)
{
    struct tunnel tunnel = {.curl = client_handle(client, path, 0), .local = socket};
    struct evbuffer *buffer = must(evbuffer_new());
    curl_easy_setopt(tunnel.curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(tunnel.curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    CURLcode code = curl_easy_perform(tunnel.curl);
    curl_easy_getinfo(tunnel.curl, CURLINFO_ACTIVESOCKET, &tunnel.remote);
    int result = code ? fail(err, "unreachable", "cannot reach %s: %s", client->url, curl_easy_strerror(code))
                      : upgrade(&tunnel, client, path, buffer, err);
    if (!result)
        pump(&tunnel, buffer);
    evbuffer_free(buffer);
    curl_easy_cleanup(tunnel.curl);
    return result;
}
