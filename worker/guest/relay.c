/* Accepts connections to the proxy's address, labels each with its command, and copies bytes. All judging is
 * the worker's. */
#include "worker/guest/relay.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/relay.h"
#include "worker/guest/link.h"
#include "worker/guest/relay_owner.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define PROXY_PORT 3128
#define MAX_CONNECTIONS 600 /* above the worker's cap, whose refusals are recorded */
#define FAST_CONNECTIONS 8  /* further ones get small buffers, to fit the guest's spare memory */
#define RETRY_SECONDS 0.1

struct passage {
    struct relay *relay;
};

static struct event *listener;
static struct timer *retry;
static size_t open_count, max_open;

static void turn_away(int fd, const char *reason, const char *detail)
{
    dprintf(fd,
            "HTTP/1.1 503 Refused by Paddock: %s\r\nPaddock-Reason: %s\r\nContent-Type: text/plain\r\n"
            "Connection: close\r\n\r\nPaddock refused this request (%s): %s.\n",
            reason, reason, reason, detail);
    shutdown(fd, SHUT_WR);
}

static void on_end(void *arg)
{
    struct passage *passage = arg;
    relay_free(passage->relay);
    free(passage);
    open_count--;
}

static void pass(int fd, struct bufferevent *worker)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct passage *passage = xcalloc(sizeof *passage);
    passage->relay =
        relay_new(must(bufferevent_socket_new(loop, fd, BEV_OPT_CLOSE_ON_FREE)), worker, on_end, passage);
    if (++open_count > FAST_CONNECTIONS)
        relay_limit(passage->relay, 4 * KIB);
}

/* One a turn, so that a flood of connections leaves time for commands. */
static void on_connection(int listening, short what, void *arg)
{
    struct sockaddr_in peer = {0};
    socklen_t size = sizeof peer;
    AUTO_CLOSE int fd = accept4(listening, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) {
            event_del(listener);
            timer_set(retry, RETRY_SECONDS);
        }
        return;
    }
    if (open_count >= max_open) {
        turn_away(fd, "too_many_connections", "too many connections are open; close some");
        return;
    }
    char command_id[ID_SIZE];
    bool known = relay_owner_find(ntohs(peer.sin_port), PROXY_PORT, command_id);
    struct bufferevent *worker =
        link_dial(must(json_pack("{ss ss*}", "type", "proxy", "command_id", known ? command_id : NULL)));
    if (worker)
        pass(TAKE_FD(fd), worker);
    else
        turn_away(fd, "worker_unavailable", "the sandbox's worker is restarting or busy; try again shortly");
}

static void on_retry(void *arg)
{
    event_add(listener, NULL);
}

int proxy_relay_open(struct error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(err, "listen on 127.0.0.1:%d for the proxy", PROXY_PORT);
    /* At two descriptors each, connections never take more than half of the guest's. */
    size_t affordable = (size_t)sysconf(_SC_OPEN_MAX) / 4;
    max_open = affordable < MAX_CONNECTIONS ? affordable : MAX_CONNECTIONS;
    retry = timer_new(on_retry, NULL);
    listener = must(event_new(loop, TAKE_FD(fd), EV_READ | EV_PERSIST, on_connection, NULL));
    event_add(listener, NULL);
    return 0;
}
