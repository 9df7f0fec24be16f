#include "worker/proxy/dial.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/lookup.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#define CONNECT_SECONDS 4 /* while there is another address to try */
#define LAST_CONNECT_SECONDS 15

struct dial {
    void (*done)(void *arg, const struct dial_result *result);
    void *arg;
    int port;
    struct lookup *lookup;
    struct address addresses[ADDRESS_GUARD_CHOSEN];
    size_t count, tried;
    struct timer *start;
    struct event *connecting;
    struct dial_result result;
};

static void abandon_attempt(struct dial *dial)
{
    if (dial->connecting)
        event_free(TAKE(dial->connecting));
    if (dial->result.fd >= 0)
        close(TAKE_FD(dial->result.fd));
}

static void dial_free(struct dial *dial)
{
    lookup_cancel(dial->lookup);
    abandon_attempt(dial);
    timer_free(dial->start);
    free(dial);
}

static void finish(struct dial *dial, const char *reason)
{
    struct dial ended = *dial;
    ended.result.reason = reason;
    dial->result.fd = -1;
    dial_free(dial);
    ended.done(ended.arg, &ended.result);
}

static void on_connect(int fd, short what, void *arg)
{
    struct dial *dial = arg;
    int problem = 0;
    socklen_t size = sizeof problem;
    if ((what & EV_WRITE) && getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &size) == 0 && problem == 0) {
        finish(dial, NULL);
        return;
    }
    abandon_attempt(dial);
    timer_set(dial->start, 0);
}

static bool attempt(struct dial *dial, const struct address *address)
{
    address_print(address, dial->result.address);
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(address, dial->port, &peer);
    AUTO_CLOSE int fd = socket(address->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS))
        return false;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    struct timeval patience = {dial->tried < dial->count ? CONNECT_SECONDS : LAST_CONNECT_SECONDS, 0};
    dial->connecting = must(event_new(loop, fd, EV_WRITE, on_connect, dial));
    event_add(dial->connecting, &patience);
    dial->result.fd = TAKE_FD(fd);
    return true;
}

static void try_next(void *arg)
{
    struct dial *dial = arg;
    if (dial->result.reason) {
        finish(dial, dial->result.reason);
        return;
    }
    while (dial->tried < dial->count)
        if (attempt(dial, &dial->addresses[dial->tried++]))
            return;
    finish(dial, "connect_failed");
}

/* Every address is checked, even those that will not be tried, and again each time that it comes from the
 * cache. */
static void on_answer(void *arg, const struct lookup_answer *answer)
{
    struct dial *dial = arg;
    struct address refused = {0};
    dial->lookup = NULL;
    dial->result.reason = address_guard_choose(answer, dial->addresses, &dial->count, &refused);
    if (refused.family)
        address_print(&refused, dial->result.address);
    try_next(dial);
}

struct dial *dial_start(const char *scope_id, const char *host, int port, const struct endpoint *pin,
                        void (*done)(void *arg, const struct dial_result *result), void *arg)
{
    struct dial *dial = xcalloc(sizeof *dial);
    *dial =
        (struct dial){.done = done, .arg = arg, .port = pin && pin->port ? pin->port : port, .result.fd = -1};
    dial->start = timer_new(try_next, dial);
    if (pin)
        dial->addresses[dial->count++] = pin->address;
    else if (!(dial->result.reason = address_guard_check_name(host)))
        dial->lookup = lookup_start(host, scope_id, on_answer, dial);
    if (!dial->lookup)
        timer_set(dial->start, 0);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    if (dial)
        dial_free(dial);
}
