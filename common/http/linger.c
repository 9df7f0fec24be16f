/* Reads and drops what a refused client still sends, for a few seconds. Closing a socket with unread data
 * resets the connection, and the client would never see the refusal. */
#include "common/http/private.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define LINGER_SECONDS 3

struct lingerer {
    TAILQ_ENTRY(lingerer) link;
    struct http_server *server;
    struct event *event;
    double until;
};

static void linger_end(struct lingerer *linger)
{
    int fd = event_get_fd(linger->event);
    TAILQ_REMOVE(&linger->server->lingering, linger, link);
    event_free(linger->event);
    close(fd);
    free(linger);
}

static void on_linger(int fd, short what, void *arg)
{
    struct lingerer *linger = arg;
    static char discarded[256 * KIB];
    ssize_t got = recv(fd, discarded, sizeof discarded, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN) || loop_now() > linger->until)
        linger_end(linger);
}

void http_linger_begin(struct http_connection *connection)
{
    int fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return;
    struct lingerer *linger = xcalloc(sizeof *linger);
    *linger = (struct lingerer){.server = connection->server,
                                .event = must(event_new(loop, fd, EV_READ | EV_PERSIST, on_linger, linger)),
                                .until = loop_now() + LINGER_SECONDS};
    event_add(linger->event, &(struct timeval){.tv_sec = 1});
    TAILQ_INSERT_TAIL(&connection->server->lingering, linger, link);
}

void http_linger_end_all(struct http_server *server)
{
    TAILQ_FOREACH_SAFE (linger, &server->lingering, link)
        linger_end(linger);
}
