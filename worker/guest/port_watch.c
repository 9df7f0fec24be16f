#include "worker/guest/port_watch.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define FIRST_SECONDS 0.005
#define LONGEST_SECONDS 0.25
#define CONNECT_SECONDS 1

struct port_watch {
    int port;
    bool six; /* each attempt tries the other loopback address, since a server may listen on only one */
    double pause;
    struct timer *timer;
    struct event *connecting;
    void (*on_open)(void *arg);
    void *arg;
};

static void hang_up(struct port_watch *watch)
{
    if (!watch->connecting)
        return;
    int fd = event_get_fd(watch->connecting);
    event_free(TAKE(watch->connecting));
    close(fd);
}

static void try_later(struct port_watch *watch)
{
    watch->six = !watch->six;
    watch->pause = MIN(watch->pause * 1.1, LONGEST_SECONDS);
    timer_set(watch->timer, watch->six ? 0 : watch->pause);
}

/* A socket that happens to be given the very port that it dials connects to itself. */
static bool has_other_peer(int fd, int port)
{
    struct sockaddr_in6 own = {0}, peer; /* the port has the same place in both families */
    return !getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) &&
           !getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) &&
           own.sin6_port != htons(port);
}

static void on_outcome(int fd, short what, void *arg)
{
    struct port_watch *watch = arg;
    bool is_open = has_other_peer(fd, watch->port);
    hang_up(watch);
    if (is_open)
        watch->on_open(watch->arg);
    else
        try_later(watch);
}

static void attempt(void *arg)
{
    struct port_watch *watch = arg;
    struct sockaddr_in four = {
        .sin_family = AF_INET, .sin_port = htons(watch->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {
        .sin6_family = AF_INET6, .sin6_port = htons(watch->port), .sin6_addr = in6addr_loopback};
    const struct sockaddr *address = watch->six ? (struct sockaddr *)&six : (struct sockaddr *)&four;
    AUTO_CLOSE int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, address, watch->six ? sizeof six : sizeof four) && errno != EINPROGRESS)) {
        try_later(watch);
        return;
    }
    watch->connecting = must(event_new(loop, TAKE_FD(fd), EV_WRITE, on_outcome, watch));
    event_add(watch->connecting, &(struct timeval){.tv_sec = CONNECT_SECONDS});
}

struct port_watch *port_watch_new(int port, void (*on_open)(void *arg), void *arg)
{
    struct port_watch *watch = xcalloc(sizeof *watch);
    *watch = (struct port_watch){.port = port,
                                 .pause = FIRST_SECONDS,
                                 .timer = timer_new(attempt, watch),
                                 .on_open = on_open,
                                 .arg = arg};
    timer_set(watch->timer, FIRST_SECONDS);
    return watch;
}

void port_watch_free(struct port_watch *watch)
{
    if (!watch)
        return;
    hang_up(watch);
    timer_free(watch->timer);
    free(watch);
}
