#include "paddock/protocol/conduit.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
#define READS_AT_ONCE 16
#define DESCRIPTORS_AT_ONCE 250 /* the kernel takes 253 */

struct conduit {
    int socket;
    struct event *readable, *writable;
    struct timer *flush, *ending;
    struct evbuffer *in, *out;
    struct evbuffer *arrived, *leaving; /* descriptors, as ints */
    uint64_t sent_descriptors;
    bool has_ended;
    struct error why;
    const struct conduit_events *events;
    void *arg;
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(DESCRIPTORS_AT_ONCE * sizeof(int))];
};

static void end(struct conduit *conduit, const char *why)
{
    if (conduit->has_ended)
        return;
    conduit->has_ended = true;
    fail(&conduit->why, "internal", "%s", why);
    event_del(conduit->readable);
    event_del(conduit->writable);
    timer_set(conduit->ending, 0);
}

static int take_one(struct evbuffer *descriptors)
{
    int fd;
    return evbuffer_remove(descriptors, &fd, sizeof fd) == sizeof fd ? fd : -1;
}

size_t conduit_unsent_descriptors(const struct conduit *conduit)
{
    return evbuffer_get_length(conduit->leaving) / sizeof(int);
}

/* While there are more descriptors than fit, each message has a single byte, so no frame overtakes its
 * descriptor. */
static ssize_t send_descriptors(struct conduit *conduit)
{
    size_t waiting = conduit_unsent_descriptors(conduit), count = MIN(waiting, DESCRIPTORS_AT_ONCE);
    size_t size = count < waiting ? 1 : MIN(evbuffer_get_length(conduit->out), READ_SIZE);
    union control control = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    evbuffer_copyout(conduit->leaving, CMSG_DATA(&control.header), count * sizeof(int));
    ssize_t sent = sendmsg(
        conduit->socket,
        &(struct msghdr){.msg_iov = &(struct iovec){evbuffer_pullup(conduit->out, (ssize_t)size), size},
                         .msg_iovlen = 1,
                         .msg_control = &control,
                         .msg_controllen = CMSG_SPACE(count * sizeof(int))},
        0);
    if (sent <= 0)
        return sent;
    evbuffer_drain(conduit->out, (size_t)sent);
    conduit->sent_descriptors += count;
    while (count--)
        close(take_one(conduit->leaving));
    return sent;
}

bool conduit_flush(struct conduit *conduit)
{
    ssize_t sent = 1;
    while (sent > 0 && evbuffer_get_length(conduit->out) && !conduit->has_ended)
        sent = conduit_unsent_descriptors(conduit) ? send_descriptors(conduit)
                                                   : evbuffer_write(conduit->out, conduit->socket);
    /* A peer that has closed may have left frames that are still unread. So EPIPE is ignored here, and the
     * reading side ends the conduit. */
    if (sent < 0 && errno == EAGAIN)
        event_add(conduit->writable, NULL);
    else if (sent < 0 && errno != EPIPE)
        end(conduit, strerror(errno));
    return !evbuffer_get_length(conduit->out);
}

void conduit_send_within(struct conduit *conduit, double seconds, json_t *head, const void *data, size_t size)
{
    frame_add(conduit->out, must(head), data, size);
    json_decref(head);
    timer_within(conduit->flush, seconds);
}

void conduit_send(struct conduit *conduit, json_t *head, const void *data, size_t size)
{
    conduit_send_within(conduit, 0, head, data, size);
}

void conduit_pass(struct conduit *conduit, int fd)
{
    evbuffer_add(conduit->leaving, &fd, sizeof fd);
}

int conduit_take_descriptor(struct conduit *conduit)
{
    return take_one(conduit->arrived);
}

/* Says whether more may be waiting. */
static bool receive(struct conduit *conduit)
{
    static char data[READ_SIZE];
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){data, sizeof data},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = conduit->events->takes_descriptors ? sizeof control : 0};
    ssize_t got = recvmsg(conduit->socket, &message, MSG_CMSG_CLOEXEC);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got <= 0 || message.msg_flags & MSG_CTRUNC) {
        end(conduit, got <= 0 ? "its connection closed" : "a descriptor could not be received");
        return false;
    }
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
        evbuffer_add(conduit->arrived, CMSG_DATA(part), part->cmsg_len - CMSG_LEN(0));
    evbuffer_add(conduit->in, data, (size_t)got);
    return got == sizeof data;
}

void conduit_catch_up(struct conduit *conduit)
{
    bool more = !conduit->has_ended;
    for (int reads = 0; more && reads < READS_AT_ONCE; reads++)
        more = receive(conduit);
    for (int taken = 1; taken > 0 && !conduit->has_ended;) {
        AUTO_FRAME struct frame frame = {0};
        struct error err;
        taken = frame_take(conduit->in, conduit->events->frame_max, &frame, &err);
        if (taken < 0 || (taken && conduit->events->on_frame(conduit->arg, &frame, &err)))
            end(conduit, err.detail);
    }
}

void conduit_wait(struct conduit *conduit, bool (*is_done)(void), int seconds)
{
    for (bool flushed = conduit_flush(conduit); !conduit->has_ended && !is_done();
         flushed = conduit_flush(conduit)) {
        if (!poll(&(struct pollfd){conduit->socket, flushed ? POLLIN : POLLIN | POLLOUT, 0}, 1,
                  seconds * 1000))
            return;
        conduit_catch_up(conduit);
    }
}

void conduit_drain(struct conduit *conduit, int seconds)
{
    struct pollfd room = {conduit->socket, POLLOUT, 0};
    while (!conduit_flush(conduit) && poll(&room, 1, seconds * 1000) > 0 && room.revents == POLLOUT)
        continue;
}

uint64_t conduit_sent_descriptors(const struct conduit *conduit)
{
    return conduit->sent_descriptors;
}

static void on_readable(int fd, short what, void *arg)
{
    conduit_catch_up(arg);
}

static void on_writable(int fd, short what, void *arg)
{
    conduit_flush(arg);
}

static void on_flush(void *arg)
{
    conduit_flush(arg);
}

static void on_ending(void *arg)
{
    const struct conduit *conduit = arg;
    struct error why = conduit->why;
    conduit->events->on_end(conduit->arg, why.detail);
}

struct conduit *conduit_new(int socket, const struct conduit_events *events, void *arg)
{
    struct conduit *conduit = xcalloc(sizeof *conduit);
    *conduit = (struct conduit){.socket = socket,
                                .readable =
                                    must(event_new(loop, socket, EV_READ | EV_PERSIST, on_readable, conduit)),
                                .writable = must(event_new(loop, socket, EV_WRITE, on_writable, conduit)),
                                .flush = timer_new(on_flush, conduit),
                                .ending = timer_new(on_ending, conduit),
                                .in = must(evbuffer_new()),
                                .out = must(evbuffer_new()),
                                .arrived = must(evbuffer_new()),
                                .leaving = must(evbuffer_new()),
                                .events = events,
                                .arg = arg};
    evutil_make_socket_nonblocking(socket);
    event_add(conduit->readable, NULL);
    return conduit;
}

void conduit_free(struct conduit *conduit)
{
    if (!conduit)
        return;
    for (int fd; (fd = take_one(conduit->arrived)) >= 0 || (fd = take_one(conduit->leaving)) >= 0;)
        close(fd);
    event_free(conduit->readable);
    event_free(conduit->writable);
    timer_free(conduit->flush);
    timer_free(conduit->ending);
    evbuffer_free(conduit->in);
    evbuffer_free(conduit->out);
    evbuffer_free(conduit->arrived);
    evbuffer_free(conduit->leaving);
    close(conduit->socket);
    free(conduit);
}
