/* The two directions of a plain HTTP request, each with back-pressure. */
#include "worker/egress/exchange.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/egress/head.h"

#include <stdlib.h>
#include <sys/socket.h>

#define HIGH_WATER (32 * KIB)

struct exchange {
    struct bufferevent *client, *origin;
    struct body body;
    size_t scanned;   /* of a response's head */
    bool client_done; /* it has half-closed */
    bool origin_deaf; /* it takes no more, but may have answered */
    struct exchange_outcome outcome;
    struct timer *ending;
};

static void end(struct exchange *exchange, const char *problem)
{
    exchange->outcome.problem = problem;
    bufferevent_disable(exchange->client, EV_READ);
    bufferevent_setcb(exchange->client, NULL, NULL, NULL, NULL);
    bufferevent_disable(exchange->origin, EV_READ | EV_WRITE);
    bufferevent_setcb(exchange->origin, NULL, NULL, NULL, NULL);
    timer_set(exchange->ending, 0);
}

static void set_reading(struct bufferevent *side, bool wanted)
{
    if (!wanted)
        bufferevent_disable(side, EV_READ);
    else if (!(bufferevent_get_enabled(side) & EV_READ))
        bufferevent_enable(side, EV_READ);
}

static void send_request(struct bufferevent *side, void *arg)
{
    struct exchange *exchange = arg;
    struct evbuffer *in = bufferevent_get_input(exchange->client);
    struct evbuffer *out = bufferevent_get_output(exchange->origin);
    size_t size = evbuffer_get_length(in);
    ssize_t used = exchange->origin_deaf ? 0 : body_scan(&exchange->body, evbuffer_pullup(in, -1), size);
    if (used < 0) {
        end(exchange, "bad_request");
        return;
    }
    evbuffer_remove_buffer(in, out, (size_t)used);
    evbuffer_drain(in, size - (size_t)used);
    exchange->outcome.sent += (uint64_t)used;
    size_t waiting = exchange->origin_deaf ? 0 : evbuffer_get_length(out);
    if (exchange->client_done && waiting == 0)
        shutdown(bufferevent_getfd(exchange->origin), SHUT_WR);
    set_reading(exchange->client, !exchange->client_done && waiting < HIGH_WATER);
}

/* Passes on interim heads, such as 100 Continue, and the final one. */
static int pass_heads(struct exchange *exchange, struct evbuffer *in, struct evbuffer *out)
{
    while (!exchange->outcome.answered) {
        size_t size = head_measure(in, &exchange->scanned);
        if (size == 0)
            return exchange->scanned < HEAD_LIMIT ? 0 : -1;
        int status = head_pass_response((const char *)evbuffer_pullup(in, (ssize_t)size), size, out);
        if (status < 0)
            return -1;
        evbuffer_drain(in, size);
        exchange->scanned = 0;
        exchange->outcome.received += size;
        exchange->outcome.answered = status >= 200;
    }
    return 0;
}

static void send_response(struct bufferevent *side, void *arg)
{
    struct exchange *exchange = arg;
    struct evbuffer *in = bufferevent_get_input(exchange->origin);
    struct evbuffer *out = bufferevent_get_output(exchange->client);
    if (pass_heads(exchange, in, out) < 0) {
        end(exchange, "bad_response");
        return;
    }
    if (exchange->outcome.answered) {
        exchange->outcome.received += evbuffer_get_length(in);
        evbuffer_add_buffer(out, in);
    }
    set_reading(exchange->origin, evbuffer_get_length(out) < HIGH_WATER);
}

static void on_client_event(struct bufferevent *side, short what, void *arg)
{
    struct exchange *exchange = arg;
    if (what != (BEV_EVENT_EOF | BEV_EVENT_READING)) {
        end(exchange, NULL);
        return;
    }
    exchange->client_done = true;
    send_request(side, exchange);
}

static void on_origin_event(struct bufferevent *side, short what, void *arg)
{
    struct exchange *exchange = arg;
    if (!(what & BEV_EVENT_WRITING)) {
        end(exchange, exchange->outcome.answered ? NULL : "bad_response");
        return;
    }
    exchange->origin_deaf = true;
    send_request(side, exchange);
}

struct exchange *exchange_new(struct bufferevent *client, struct bufferevent *origin, struct body body,
                              void (*on_end)(void *arg), void *arg)
{
    struct exchange *exchange = xcalloc(sizeof *exchange);
    *exchange = (struct exchange){.client = client,
                                  .origin = origin,
                                  .body = body,
                                  .outcome.sent = evbuffer_get_length(bufferevent_get_output(origin)),
                                  .ending = timer_new(on_end, arg)};
    bufferevent_setcb(client, send_request, send_response, on_client_event, exchange);
    bufferevent_setcb(origin, send_response, send_request, on_origin_event, exchange);
    bufferevent_enable(origin, EV_READ | EV_WRITE);
    send_request(client, exchange);
    return exchange;
}

const struct exchange_outcome *exchange_outcome(const struct exchange *exchange)
{
    return &exchange->outcome;
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    bufferevent_free(exchange->origin);
    timer_free(exchange->ending);
    free(exchange);
}
