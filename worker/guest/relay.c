/* Accepts connections to the proxy's address and to stand-ins, and labels each with its command. All judging
 * is the worker's. */
#include "worker/guest/relay.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/dns.h"
#include "worker/guest/link.h"
#include "worker/guest/loopback.h"
#include "worker/guest/relay_direct.h"
#include "worker/guest/relay_local.h"
#include "worker/guest/relay_owner.h"
#include "worker/guest/stand_in.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_CONNECTIONS 600 /* above the worker's cap, whose refusals are recorded */
#define RETRY_SECONDS 0.1

static struct event *listener;
static struct timer *retry;
static size_t max_open;

static void turn_away(int fd, const char *reason, const char *detail)
{
    AUTO_FREE char *text = passage_unavailable(reason, detail);
    dprintf(fd, "%s", text);
    shutdown(fd, SHUT_WR);
}

static struct bufferevent *dial_proxy(int client_port, int port)
{
    char command_id[ID_SIZE];
    bool known = relay_owner_find(client_port, port, command_id);
    return link_dial(must(json_pack("{ss ss*}", "type", "proxy", "command_id", known ? command_id : NULL)));
}

static void take(int taken, int client_port)
{
    AUTO_CLOSE int fd = taken;
    struct sockaddr_in destination = loopback_destination(fd);
    uint32_t address = ntohl(destination.sin_addr.s_addr);
    int port = ntohs(destination.sin_port);
    if (passage_count() >= max_open)
        passage_free_spent();
    bool full = passage_count() >= max_open;
    if (stand_in_is_in_range(address)) {
        const char *host = stand_in_name(address);
        if (host && !full)
            relay_direct_start(passage_new(TAKE_FD(fd), dial_proxy(client_port, port)), host, port);
        else
            passage_arm_reset(fd);
        return;
    }
    struct bufferevent *worker = full ? NULL : dial_proxy(client_port, port);
    if (worker)
        relay_local_start(passage_new(TAKE_FD(fd), worker));
    else if (full)
        turn_away(fd, "too_many_connections", "too many connections are open; close some");
    else
        turn_away(fd, PASSAGE_NO_WORKER);
}

/* One a turn, so that a flood of connections leaves time for commands. */
static void on_connection(int listening, short what, void *arg)
{
    struct sockaddr_in peer = {0};
    socklen_t size = sizeof peer;
    int fd = accept4(listening, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        take(fd, ntohs(peer.sin_port));
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        event_del(listener);
        timer_set(retry, RETRY_SECONDS);
    }
}

static void on_retry(void *arg)
{
    event_add(listener, NULL);
}

int proxy_relay_open(const char *captured_by, struct error *err)
{
    enum capture capture = !strcmp(captured_by, "tproxy")     ? CAPTURE_TPROXY
                           : !strcmp(captured_by, "redirect") ? CAPTURE_REDIRECT
                                                              : CAPTURE_NONE;
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(GUEST_PROXY_PORT),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(err, "listen on 127.0.0.1:%d for the proxy", GUEST_PROXY_PORT);
    if (loopback_open(capture, fd, err) || (capture != CAPTURE_NONE && dns_open(err)))
        return -1;
    /* At two descriptors each, connections never take more than half of the guest's. */
    size_t affordable = (size_t)sysconf(_SC_OPEN_MAX) / 4;
    max_open = affordable < MAX_CONNECTIONS ? affordable : MAX_CONNECTIONS;
    retry = timer_new(on_retry, NULL);
    listener = must(event_new(loop, TAKE_FD(fd), EV_READ | EV_PERSIST, on_connection, NULL));
    event_add(listener, NULL);
    return 0;
}
