#include "paddock/net/relay.h"

#include "paddock/base/buffer.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define HIGH_WATER (256 * KIB)

/* The reference is weak: a program that does not link libevent's TLS library, such as the guest, has no TLS
 * connections. */
#pragma weak bufferevent_openssl_get_ssl
#pragma weak SSL_shutdown
#pragma weak ERR_clear_error

struct flow {
    struct bufferevent *from, *to;
    uint64_t bytes;
    bool dry;   /* `from` will give no more */
    bool ended; /* nothing more will be written to `to` */
};

struct relay {
    struct flow out, back;
    size_t high_water;
    bool ends_with_near, is_paused;
    bool (*may_go_on)(void *arg);
    struct timer *ending;
    void (*on_end)(void *arg);
    void *arg;
};

static bool is_plain(struct bufferevent *side)
{
    return !bufferevent_get_underlying(side) &&
           !(bufferevent_openssl_get_ssl && bufferevent_openssl_get_ssl(side));
}

size_t relay_read_burst(struct bufferevent *from, struct evbuffer *out, size_t most)
{
    struct evbuffer_iovec room;
    int waiting = 0;
    if (!is_plain(from) || ioctl(bufferevent_getfd(from), FIONREAD, &waiting) || waiting <= 0)
        return 0;
    size_t wanted = (size_t)waiting < most ? (size_t)waiting : most;
    if (evbuffer_reserve_space(out, (ssize_t)wanted, &room, 1) != 1)
        return 0;
    ssize_t got = recv(bufferevent_getfd(from), room.iov_base, wanted, MSG_DONTWAIT);
    room.iov_len = got > 0 ? got : 0;
    evbuffer_commit_space(out, &room, got > 0);
    return room.iov_len;
}

void relay_read_ahead(struct bufferevent *from)
{
    struct evbuffer *in = bufferevent_get_input(from);
    /* A plain socket's input buffer is frozen between reads, so it is unfrozen here for one more. That is not
     * done under TLS, where libevent would never read into a buffer that was left frozen. */
    if (evbuffer_get_length(in) < 4 * KIB || !is_plain(from))
        return;
    evbuffer_unfreeze(in, false);
    relay_read_burst(from, in, RELAY_BURST_MAX);
    evbuffer_freeze(in, false);
}

/* If the write fails the bytes are queued, and libevent reports the failure. */
void relay_write(struct bufferevent *to, struct evbuffer *bytes)
{
    if (evbuffer_get_length(bytes) && !evbuffer_get_length(bufferevent_get_output(to)) && is_plain(to))
        evbuffer_write(bytes, bufferevent_getfd(to));
    buffer_move(bufferevent_get_output(to), bytes);
}

static void end(struct relay *relay, struct flow *flow)
{
    flow->ended = true;
    bufferevent_disable(flow->from, EV_READ);
    if (relay->out.ended && (relay->back.ended || relay->ends_with_near))
        timer_set(relay->ending, 0);
}

static void half_close(struct bufferevent *side)
{
    SSL *session = bufferevent_openssl_get_ssl ? bufferevent_openssl_get_ssl(side) : NULL;
    if (session && SSL_shutdown(session) < 0)
        ERR_clear_error(); /* or another connection would take the error for its own */
    shutdown(bufferevent_getfd(side), SHUT_WR);
}

static void advance(struct relay *relay, struct flow *flow)
{
    struct evbuffer *in = bufferevent_get_input(flow->from), *out = bufferevent_get_output(flow->to);
    if (flow->ended)
        return;
    if (!flow->dry && relay->high_water == HIGH_WATER)
        relay_read_ahead(flow->from);
    flow->bytes += evbuffer_get_length(in);
    relay_write(flow->to, in);

    if (flow->dry && !evbuffer_get_length(out)) {
        half_close(flow->to);
        end(relay, flow);
    } else if (flow->dry || relay->is_paused || evbuffer_get_length(out) >= relay->high_water) {
        bufferevent_disable(flow->from, EV_READ);
    } else if (!(bufferevent_get_enabled(flow->from) & EV_READ)) {
        bufferevent_enable(flow->from, EV_READ);
    }
}

static void on_read(struct bufferevent *side, void *arg)
{
    struct relay *relay = arg;
    if (relay->may_go_on && !relay->is_paused)
        relay->is_paused = !relay->may_go_on(relay->arg);
    advance(relay, side == relay->out.from ? &relay->out : &relay->back);
}

static void on_written(struct bufferevent *side, void *arg)
{
    struct relay *relay = arg;
    advance(relay, side == relay->out.to ? &relay->out : &relay->back);
}

/* What a side sent before it broke is still delivered, since it may explain the failure. */
static void on_event(struct bufferevent *side, short what, void *arg)
{
    struct relay *relay = arg;
    struct flow *from = side == relay->out.from ? &relay->out : &relay->back;
    struct flow *to = side == relay->out.from ? &relay->back : &relay->out;
    if (what & BEV_EVENT_CONNECTED)
        return;
    if (what & (BEV_EVENT_ERROR | BEV_EVENT_WRITING) && !to->ended)
        end(relay, to);
    if (!to->ended && !is_plain(side))
        bufferevent_enable(side, EV_WRITE); /* libevent stops both directions of TLS at the end of one */
    if (!(what & BEV_EVENT_WRITING) || !is_plain(side)) {
        from->dry = true;
        advance(relay, from);
    }
}

static void on_ending(void *arg)
{
    struct relay *relay = arg;
    relay->on_end(relay->arg);
}

static void take_over(struct relay *relay, struct bufferevent *side)
{
    bufferevent_setcb(side, on_read, on_written, on_event, relay);
    bufferevent_set_timeouts(side, NULL, NULL);
    bufferevent_setwatermark(side, EV_READ | EV_WRITE, 0, 0);
    bufferevent_set_max_single_write(side, 2 * HIGH_WATER);
    /* Enabling it again would cost a turn of the loop. */
    if (!is_plain(side) || !(bufferevent_get_enabled(side) & EV_WRITE))
        bufferevent_enable(side, EV_WRITE);
}

struct relay *relay_new(struct bufferevent *near, struct bufferevent *far, void (*on_end)(void *arg),
                        void *arg)
{
    struct relay *relay = xcalloc(sizeof *relay);
    *relay = (struct relay){.out = {.from = near, .to = far},
                            .back = {.from = far, .to = near},
                            .high_water = HIGH_WATER,
                            .ending = timer_new(on_ending, relay),
                            .on_end = on_end,
                            .arg = arg};
    take_over(relay, near);
    take_over(relay, far);
    advance(relay, &relay->out);
    advance(relay, &relay->back);
    return relay;
}

void relay_limit(struct relay *relay, size_t high_water)
{
    relay->high_water = high_water;
}

void relay_pace(struct relay *relay, bool (*may_go_on)(void *arg))
{
    relay->may_go_on = may_go_on;
}

void relay_resume(struct relay *relay)
{
    relay->is_paused = false;
    advance(relay, &relay->out);
    advance(relay, &relay->back);
}

void relay_end_with_near(struct relay *relay)
{
    relay->ends_with_near = true;
}

bool relay_is_spent(const struct relay *relay)
{
    struct pollfd far = {.fd = bufferevent_getfd(relay->back.from)};
    return relay->back.ended && poll(&far, 1, 0) == 1 && far.revents & POLLHUP;
}

uint64_t relay_sent(const struct relay *relay)
{
    return relay->out.bytes;
}

uint64_t relay_received(const struct relay *relay)
{
    return relay->back.bytes;
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    bufferevent_free(relay->out.from);
    bufferevent_free(relay->out.to);
    timer_free(relay->ending);
    free(relay);
}
