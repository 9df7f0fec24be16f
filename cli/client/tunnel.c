/* libcurl connects, through TLS and any proxy, but has no upgrade: the request is written here. */
#include "cli/client/tunnel.h"

#include "paddock/base/memory.h"

#include <curl/curl.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define ANSWER_MS 120000
#define HEAD_MAX (16 * KIB)

struct tunnel {
    CURL *curl;
    int remote, local;
};

/* One direction. It reads only when it is empty, which is the back-pressure. */
struct lane {
    char data[64 * KIB];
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

static char *make_request(const struct client *client, const char *path)
{
    const char *host = strstr(client->url, "://") + 3, *prefix = strchrnul(host, '/');
    int prefix_length = (int)strlen(prefix);
    while (prefix_length && prefix[prefix_length - 1] == '/')
        prefix_length--;
    char *request =
        xprintf("GET %.*s%s HTTP/1.1\r\nHost: %.*s\r\nConnection: Upgrade\r\nUpgrade: paddock-tunnel\r\n",
                prefix_length, prefix, path, (int)(prefix - host), host);
    struct curl_slist *headers = client_headers(client);
    for (const struct curl_slist *header = headers; header; header = header->next) {
        AUTO_FREE char *before = request;
        request = xprintf("%s%s\r\n%s", before, header->data, header->next ? "" : "\r\n");
    }
    curl_slist_free_all(headers);
    return request;
}

/* Reads to an empty line, or `limit` bytes. Byte by byte, so that what follows stays unread. */
static bool read_text(const struct tunnel *tunnel, char text[HEAD_MAX], size_t limit)
{
    for (size_t size = 0; size < limit && size < HEAD_MAX - 1;) {
        ssize_t got = take(tunnel, tunnel->remote, text + size, 1);
        if (!got || (got < 0 && !await(tunnel->remote, POLLIN)))
            return false;
        size += got > 0;
        if (size >= 4 && !memcmp(text + size - 4, "\r\n\r\n", 4))
            return true;
    }
    return false;
}

static int upgrade(const struct tunnel *tunnel, const char *request, struct error *err)
{
    for (size_t left = strlen(request); left;) {
        ssize_t sent = give(tunnel, tunnel->remote, request + strlen(request) - left, left);
        if (sent < 0 && !await(tunnel->remote, POLLOUT))
            return fail(err, "unreachable", "lost the connection to the server");
        left -= sent < 0 ? 0 : sent;
    }
    char head[HEAD_MAX] = "", body[HEAD_MAX] = "";
    if (!read_text(tunnel, head, HEAD_MAX))
        return fail(err, "unreachable", "the server did not answer");
    long status = strtol(strchrnul(head, ' '), NULL, 10);
    if (status == 101)
        return 0;
    const char *length = strcasestr(head, "\nContent-Length:");
    read_text(tunnel, body, length ? strtoul(strchr(length, ':') + 1, NULL, 10) : 0);
    return client_problem(status, body, strlen(body), err);
}

/* Moves what it can, and says in `from` and `to` what it waits for. 1: it moved something. -1: a side broke.
 */
static int advance(const struct tunnel *tunnel, struct lane *lane, struct pollfd *from, struct pollfd *to)
{
    if (lane->ended)
        return 0;
    bool empty = lane->start == lane->end;
    ssize_t count = empty ? take(tunnel, from->fd, lane->data, sizeof lane->data)
                          : give(tunnel, to->fd, lane->data + lane->start, lane->end - lane->start);
    if (count < 0) {
        (empty ? from : to)->events |= empty ? POLLIN : POLLOUT;
        return errno == EAGAIN ? 0 : -1;
    }
    lane->start = empty ? 0 : lane->start + count;
    lane->end = empty ? (size_t)count : lane->end;
    if ((lane->ended = empty && !count))
        shutdown(to->fd, SHUT_WR);
    return 1;
}

static void pump(const struct tunnel *tunnel)
{
    struct lane out = {0}, in = {0};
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
    AUTO_FREE char *request = make_request(client, path);
    curl_easy_setopt(tunnel.curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(tunnel.curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    CURLcode code = curl_easy_perform(tunnel.curl);
    curl_easy_getinfo(tunnel.curl, CURLINFO_ACTIVESOCKET, &tunnel.remote);
    int result = code ? fail(err, "unreachable", "cannot reach %s: %s", client->url, curl_easy_strerror(code))
                      : upgrade(&tunnel, request, err);
    if (!result)
        pump(&tunnel);
    curl_easy_cleanup(tunnel.curl);
    return result;
}
