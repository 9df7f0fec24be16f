/* Accepts connections to the proxy's address and to stand-ins, and labels each with its command. Only the
 * proxy decides what is allowed. At the first connection to the proxy's address, the guest asks the proxy to
 * listen there itself. */
#include "worker/guest/relay.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/command.h"
#include "worker/guest/dns.h"
#include "worker/guest/link.h"
#include "worker/guest/loopback.h"
#include "worker/guest/proxy_link.h"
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
static bool proxy_can_listen;

static void turn_away(int fd, const char *reason, const char *detail)
{
    AUTO_FREE char *text = passage_unavailable(reason, detail);
    dprintf(fd, "%s", text);
    shutdown(fd, SHUT_WR);
}

static struct bufferevent *dial_proxy(int client_port, int port)
{
    char command_id[ID_SIZE];
    bool known = relay_owner_find(client_port, port, command_id) != OWNER_UNKNOWN;
    return link_dial(must(json_pack("{ss ss*}", "type", "proxy", "command_id", known ? command_id : NULL)));
}

static bool is_full(void)
{
    if (passage_count() >= max_open)
        passage_free_spent();
    return passage_count() >= max_open;
}

/* Takes a connection to the proxy's address. */
static void relay_to_proxy(int taken, int client_port)
{
    AUTO_CLOSE int fd = taken;
    bool full = is_full();
    struct bufferevent *worker = full ? NULL : dial_proxy(client_port, GUEST_PROXY_PORT);
    if (worker)
        relay_local_start(passage_new(TAKE_FD(fd), worker));
    else if (full)
        turn_away(fd, "too_many_connections", "too many connections are open; close some");
    else
        turn_away(fd, PASSAGE_NO_WORKER);
}

static json_t *find_owner(int client_port)
{
    char id[ID_SIZE];
    enum relay_owner found = relay_owner_find(client_port, GUEST_PROXY_PORT, id);
    return must(json_pack("{s:s*,s:b}", "command_id", found == OWNER_UNKNOWN ? NULL : id, "sole",
                          found == OWNER_OF_ALL && command_runs_alone(id)));
}

static void take(int taken, int client_port)
{
    static const struct proxy_link_handlers handlers = {find_owner, relay_to_proxy};
    AUTO_CLOSE int fd = taken;
    struct sockaddr_in destination = loopback_destination(fd);
    uint32_t address = ntohl(destination.sin_addr.s_addr);
    int port = ntohs(destination.sin_port);
    if (!guest_is_stand_in(address)) {
        if (proxy_can_listen)
            proxy_link_open(&handlers);
        relay_to_proxy(TAKE_FD(fd), client_port);
        return;
    }
    const char *host = stand_in_name(address);
    if (host && !is_full())
        relay_direct_start(passage_new(TAKE_FD(fd), dial_proxy(client_port, port)), host, port);
    else
        passage_arm_reset(fd);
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
    proxy_can_listen = capture == CAPTURE_TPROXY;
    retry = timer_new(on_retry, NULL);
    listener = must(event_new(loop, TAKE_FD(fd), EV_READ | EV_PERSIST, on_connection, NULL));
    event_add(listener, NULL);
    return 0;
}
