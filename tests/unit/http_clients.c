/* The upgrade client, and which requests go through a proxy that the environment names. */
/* Links: cli/client/client.c */
#include "cli/client/client.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/http/client.h"
#include "paddock/http/easy.h"
#include "paddock/http/fetch.h"
#include "paddock/http/upgrade_client.h"
#include "paddock/net/plaintext.h"
#include "tests/unit/tap.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void test_request(void)
{
    struct evbuffer *out = evbuffer_new();
    AUTO_HEADERS struct curl_slist *headers = http_easy_add_header(NULL, "Name: ", "a\r\nOther: b");
    upgrade_client_write(out, &(struct upgrade_request){"host:1", "/path", "mine", headers});
    evbuffer_add(out, "", 1);
    is_str((char *)evbuffer_pullup(out, -1),
           "GET /path HTTP/1.1\r\nHost: host:1\r\nConnection: Upgrade\r\nUpgrade: mine\r\nName: a??Other: "
           "b\r\n\r\n",
           "the request, in which a value cannot add a line");
    evbuffer_free(out);
}

static void test_answers(void)
{
    static const struct {
        const char *text;
        int taken, status;
        size_t body_size, left;
    } cases[] = {
        {"HTTP/1.1 101 Switching\r\nA: b\r\n\r\nearly", 1, 101, 0, 5},
        {"HTTP/1.1 101 Switching\r\n\r", 0, 0, 0, 25},
        {"HTTP/1.0 502 Bad\r\ncontent-length: 12\r\n\r\n{", 1, 502, 12, 1},
        {"HTTP/1.1 409\r\n\r\n\r\nContent-Length: 7", 1, 409, 0, 19},
        {"HTTP/1.1 1010\r\n\r\n", 1, 0, 0, 0},
        {"SSH 101\r\n\r\n", 1, 0, 0, 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct evbuffer *in = evbuffer_new();
        struct upgrade_answer answer = {0};
        evbuffer_add(in, cases[i].text, strlen(cases[i].text));
        ok(upgrade_client_read(in, &answer) == cases[i].taken && answer.status == cases[i].status &&
               answer.body_size == cases[i].body_size && evbuffer_get_length(in) == cases[i].left,
           "%s", cases[i].text);
        evbuffer_free(in);
    }
    for (int over = 0; over < 2; over++) {
        struct evbuffer *in = evbuffer_new();
        evbuffer_add_printf(in, "%-*s\r\n\r\n", UPGRADE_CLIENT_HEAD_MAX - 4 + over, "HTTP/1.1 101");
        is_int(upgrade_client_read(in, &(struct upgrade_answer){0}), over ? -1 : 1,
               "a head %d over the limit", over);
        evbuffer_free(in);
    }
}

/* A server on loopback that answers every request with its own name. */
struct peer {
    const char *name;
    int listener, port;
    pthread_t thread;
};

static void *serve(void *arg)
{
    const struct peer *peer = arg;
    char request[4096];
    for (int fd; (fd = accept4(peer->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd)) {
        if (read(fd, request, sizeof request) > 0)
            dprintf(fd, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"from\":\"%s\"}", peer->name);
        shutdown(fd, SHUT_WR);
        while (read(fd, request, sizeof request) > 0)
            continue;
    }
    return NULL;
}

static void peer_start(struct peer *peer)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    peer->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (peer->listener < 0 || bind(peer->listener, (struct sockaddr *)&address, size) ||
        listen(peer->listener, 1) || getsockname(peer->listener, (struct sockaddr *)&address, &size) ||
        pthread_create(&peer->thread, NULL, serve, peer))
        abort();
    peer->port = ntohs(address.sin_port);
}

static void peer_stop(const struct peer *peer)
{
    shutdown(peer->listener, SHUT_RDWR);
    pthread_join(peer->thread, NULL);
    close(peer->listener);
}

static void check_cli(const char *url, const char *expected)
{
    struct error err;
    AUTO_CLIENT struct client client = {.url = url, .key = "key"};
    json_auto_t *answer = client_call(&client, "GET", "/", NULL, &err);
    is_str(json_text(answer, "from"), expected, "the CLI's call to %s goes to the %s", url, expected);
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    is_str(json_text(reply->body, "from"), "origin", "a call on the loop ignores the proxy");
    event_base_loopbreak(loop);
}

static void test_proxies(void)
{
    struct peer origin = {.name = "origin"}, proxy = {.name = "proxy"};
    peer_start(&origin);
    peer_start(&proxy);
    /* libcurl takes this name for loopback without a look-up. Paddock takes it for another host. */
    AUTO_FREE char *remote = xprintf("http://paddock.localhost:%d", origin.port);
    AUTO_FREE char *local = xprintf("http://127.0.0.1:%d", origin.port);
    AUTO_FREE char *proxy_url = xprintf("http://127.0.0.1:%d", proxy.port);
    clearenv();
    setenv("http_proxy", proxy_url, 1);
    plaintext_allowed = true;
    loop_open();
    http_client_open(NULL);

    check_cli(remote, "proxy");
    check_cli(local, "origin");

    struct error err;
    struct http_session session = {0};
    struct http_fetch fetch = {.method = "GET", .url = remote};
    ok(!http_fetch(&session, &fetch, &err) && memmem(fetch.reply, fetch.reply_size, "origin", 6),
       "a fetch ignores the proxy");
    free(fetch.reply);
    http_session_close(&session);

    json_auto_t *head = json_object();
    http_post_frame(remote, "token", head, NULL, 0, 60, on_reply, NULL);
    event_base_dispatch(loop);

    http_client_close();
    peer_stop(&origin);
    peer_stop(&proxy);
}

int main(void)
{
    test_request();
    test_answers();
    test_proxies();
    return tap_done();
}
