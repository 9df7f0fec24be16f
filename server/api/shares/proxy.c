/* The app is hostile, so its answer is parsed, checked against limits, and written afresh. */
#include "server/api/shares/proxy.h"

#include "paddock/base/buffer.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/net/relay.h"
#include "server/base/budget.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* Watching for a client to leave costs system calls, so it starts only once a request has taken this long. */
#define WATCH_AFTER_SECONDS 0.25
#define ANSWER_SECONDS 300
#define HELD_MAX (16 * MIB)
#define INTERIM_MAX 16

enum phase {
    CONNECTING,
    AWAITING_HEAD,
    HOLDING, /* the answer has begun, but cannot be passed on before the request's body has all come */
    STREAMING,
    UPGRADING,
    DONE,
};

struct proxy {
    struct visitor visitor; /* first, so that a visitor can be cast to its proxy */
    struct http_request *http;
    struct rewrite how;
    proxy_refuse *refuse;
    enum phase phase;
    struct timer *timer;
    bool is_watched;
    size_t high_water;

    struct bufferevent *app;
    bool was_kept, has_spoken;
    enum framing framing; /* of the request's body */
    bool is_sent;         /* all of it */

    struct reader *reader;
    struct message_head head;
    int interim_count;
    uint64_t due;          /* the bytes of a sized answer that have yet to come */
    struct evbuffer *in;   /* as the app sent it */
    struct evbuffer *body; /* what has been read of the answer, until it is streamed */
    struct evbuffer *sink; /* `body`, or the stream */
    struct budget_claim claim;
    struct relay *relay;
};

static const struct error silent = {"bad_gateway", "The app did not answer within 5 minutes."};
static const struct error broke_off = {"bad_gateway", "The app closed the connection without an answer."};

/* Leaves the gateway. The connection to the app is closed, unless it is `reusable` for another request. */
static void release(struct proxy *proxy, bool reusable)
{
    proxy->phase = DONE;
    timer_stop(proxy->timer);
    relay_free(TAKE(proxy->relay));
    if (proxy->app && !reusable)
        bufferevent_free(TAKE(proxy->app));
    gateway_leave(&proxy->visitor, TAKE(proxy->app));
}

static void give_up(struct proxy *proxy, const struct error *err)
{
    enum phase was = proxy->phase;
    release(proxy, false);
    if (was == STREAMING || was == UPGRADING)
        http_abort(proxy->http);
    else if (was != DONE)
        proxy->refuse(proxy->http, err);
}

static void on_close(void *arg)
{
    AUTO_FREE struct proxy *proxy = arg;
    release(proxy, false);
    budget_set(&proxy->claim, "", 0);
    timer_free(proxy->timer);
    reader_free(proxy->reader);
    evbuffer_free(proxy->in);
    evbuffer_free(proxy->body);
}

static void on_timer(void *arg)
{
    struct proxy *proxy = arg;
    if (proxy->is_watched && proxy->phase == AWAITING_HEAD && proxy->is_sent) {
        give_up(proxy, &silent);
    } else if (proxy->phase < STREAMING) {
        proxy->is_watched = true;
        http_watch(proxy->http);
        timer_set(proxy->timer, ANSWER_SECONDS);
    }
}

/* The protocol that the visitor asks for, or NULL. HTTP/2 would carry requests that nobody has rewritten. */
static const char *upgrade_of(const struct proxy *proxy)
{
    const char *protocol = http_header(proxy->http, "Upgrade");
    return protocol && !strcasestr(protocol, "h2") && !http_body_size(proxy->http) ? protocol : NULL;
}

/* The answer -------------------------------------------------------------------------------------------- */

static void on_relay_end(void *arg)
{
    struct proxy *proxy = arg;
    release(proxy, false);
    http_upgrade_close(proxy->http);
}

static void resume_relay(void *arg)
{
    relay_resume(((struct proxy *)arg)->relay);
}

static bool may_relay_go_on(void *arg)
{
    return gateway_step(&((struct proxy *)arg)->visitor, resume_relay);
}

static void on_socket(void *arg, int fd, const void *early, size_t size)
{
    struct proxy *proxy = arg;
    if (!proxy->app) {
        http_upgrade_close(proxy->http);
        return;
    }
    struct bufferevent *client = must(bufferevent_socket_new(loop, fd, 0));
    evutil_make_socket_nonblocking(fd);
    bufferevent_write_buffer(client, proxy->in);
    if (size)
        bufferevent_write(proxy->app, early, size);
    proxy->relay = relay_new(client, TAKE(proxy->app), on_relay_end, proxy);
    relay_limit(proxy->relay, proxy->high_water);
    relay_pace(proxy->relay, may_relay_go_on);
}

static void upgrade(struct proxy *proxy)
{
    const char *protocol = message_field(&proxy->head, "Upgrade");
    if (!upgrade_of(proxy) || !protocol || !*protocol) {
        give_up(proxy,
                &(struct error){"bad_gateway", "The app switched to a protocol that nobody asked for."});
        return;
    }
    proxy->phase = UPGRADING;
    bufferevent_disable(proxy->app, EV_READ);
    bufferevent_setcb(proxy->app, NULL, NULL, NULL, NULL);
    rewrite_response(&proxy->how, &proxy->head, proxy->visitor.port, proxy->http);
    http_upgrade(proxy->http, protocol, on_socket);
}

static bool must_pause(const struct proxy *proxy)
{
    return gateway_is_pacing(&proxy->visitor) || evbuffer_get_length(proxy->sink) >= proxy->high_water;
}

static void read_on(void *arg)
{
    struct proxy *proxy = arg;
    if (proxy->app && !must_pause(proxy) && !(bufferevent_get_enabled(proxy->app) & EV_READ))
        bufferevent_enable(proxy->app, EV_READ);
}

static bool has_no_body(const struct proxy *proxy)
{
    return proxy->head.status == 204 || proxy->head.status == 304 ||
           !strcmp(http_method(proxy->http), "HEAD");
}

static void begin_stream(struct proxy *proxy)
{
    const struct message_head *head = &proxy->head;
    rewrite_response(&proxy->how, head, proxy->visitor.port, proxy->http);
    if (head->framing != FRAMING_SIZED)
        http_append_header(proxy->http, "X-Accel-Buffering", "no");
    proxy->phase = STREAMING;
    proxy->sink =
        http_stream_begin(proxy->http, head->status, NULL,
                          head->framing == FRAMING_SIZED ? head->length : HTTP_UNKNOWN_SIZE, read_on);
    evbuffer_add_buffer(proxy->sink, proxy->body);
}

static void finish(struct proxy *proxy, bool is_open)
{
    const struct message_head *head = &proxy->head;
    bool only_declares =
        has_no_body(proxy) && head->status != 204 && (head->framing == FRAMING_SIZED || head->status != 304);
    if (proxy->phase == HOLDING && only_declares)
        begin_stream(proxy);
    if (proxy->phase == STREAMING) {
        http_stream_end(proxy->http);
    } else {
        rewrite_response(&proxy->how, head, proxy->visitor.port, proxy->http);
        http_respond(proxy->http, head->status, NULL, evbuffer_pullup(proxy->body, -1),
                     evbuffer_get_length(proxy->body));
        evbuffer_drain(proxy->body, SIZE_MAX);
    }
    release(proxy, is_open && head->keep_alive && proxy->is_sent && !evbuffer_get_length(proxy->in) &&
                       !evbuffer_get_length(bufferevent_get_output(proxy->app)));
}

static void on_body_data(void *arg, const char *data, size_t size)
{
    evbuffer_add(((struct proxy *)arg)->sink, data, size);
}

/* As reader_take_body. A sized body needs no parsing, so its large blocks are moved, and not copied. */
static int take_body(struct proxy *proxy, struct error *err)
{
    if (has_no_body(proxy))
        return 1;
    if (proxy->head.framing != FRAMING_SIZED)
        return reader_take_body(proxy->reader, proxy->in, on_body_data, proxy, err);
    proxy->due -= buffer_move_some(proxy->sink, proxy->in, proxy->due);
    return !proxy->due;
}

/* As reader_take_head, but interim answers such as 100 and 103 are dropped. */
static int take_head(struct proxy *proxy, struct error *err)
{
    int taken;
    while ((taken = reader_take_head(proxy->reader, proxy->in, &proxy->head, err)) > 0 &&
           proxy->head.status < 200 && proxy->head.status != 101) {
        reader_reset(proxy->reader);
        if (++proxy->interim_count > INTERIM_MAX)
            return fail(err, "bad_request", "it has too many interim answers");
    }
    if (taken > 0) {
        proxy->phase = HOLDING;
        proxy->due = proxy->head.length;
    }
    return taken;
}

/* The HTTP library drops the rest of a request's body once it has an answer to send. So an early answer is
 * kept in memory, up to a limit, until the body has all come. */
static void hold(struct proxy *proxy)
{
    const char *tenant = gateway_tenant(&proxy->visitor);
    size_t size = evbuffer_get_length(proxy->body);
    budget_set(&proxy->claim, tenant, size);
    if (size > HELD_MAX || (size > proxy->high_water && budget_is_spent(tenant)))
        give_up(proxy,
                &(struct error){"bad_gateway",
                                "The app sent too much of its answer before it had read the request."});
}

static void advance(struct proxy *proxy)
{
    struct error err;
    int taken = proxy->phase == AWAITING_HEAD ? take_head(proxy, &err) : 1;
    if (taken > 0 && proxy->head.status == 101) {
        upgrade(proxy);
        return;
    }
    if (taken > 0)
        taken = take_body(proxy, &err);
    if (taken < 0) {
        fail(&err, "bad_gateway", "The app's answer cannot be passed on: %s.", err.detail);
        give_up(proxy, &err);
    } else if (taken) {
        finish(proxy, true);
    } else if (proxy->phase == HOLDING && !proxy->is_sent && proxy->head.status < 300) {
        hold(proxy);
    } else if (proxy->phase != AWAITING_HEAD) {
        if (proxy->phase == HOLDING)
            begin_stream(proxy);
        http_stream_flush(proxy->http);
        if (proxy->is_sent)
            gateway_step(&proxy->visitor, read_on);
        if (must_pause(proxy))
            bufferevent_disable(proxy->app, EV_READ);
    }
}

static void on_readable(struct bufferevent *app, void *arg)
{
    struct proxy *proxy = arg;
    size_t size = evbuffer_get_length(bufferevent_get_input(app));
    proxy->has_spoken |= size > 0;
    buffer_move(proxy->in, bufferevent_get_input(app));
    if (size >= 4 * KIB)
        relay_read_burst(app, proxy->in, MIN(proxy->high_water, RELAY_BURST_MAX));
    advance(proxy);
}

static void on_event(struct bufferevent *app, short what, void *arg)
{
    struct proxy *proxy = arg;
    if (what & BEV_EVENT_TIMEOUT) {
        give_up(proxy, &silent);
        return;
    }
    if (what == (BEV_EVENT_WRITING | BEV_EVENT_ERROR) && bufferevent_get_enabled(app) & EV_READ)
        return; /* an app that stops reading may still have answered */
    if (proxy->was_kept && !proxy->has_spoken && proxy->visitor.may_repeat) {
        bufferevent_free(TAKE(proxy->app));
        proxy->phase = CONNECTING;
        gateway_reconnect(&proxy->visitor);
    } else if (proxy->phase != AWAITING_HEAD && proxy->head.framing == FRAMING_UNTIL_END &&
               what & BEV_EVENT_EOF) {
        finish(proxy, false);
    } else {
        give_up(proxy, &broke_off);
    }
}

/* The request ------------------------------------------------------------------------------------------- */

static bool may_send(const struct proxy *proxy)
{
    return !gateway_is_pacing(&proxy->visitor) &&
           evbuffer_get_length(bufferevent_get_output(proxy->app)) < proxy->high_water;
}

/* An answer that began early was paused along with the request's body, so both are resumed. */
static void resume_request(void *arg)
{
    struct proxy *proxy = arg;
    if (may_send(proxy))
        http_read_more(proxy->http);
    if (proxy->phase == STREAMING)
        read_on(proxy);
}

static bool on_request_data(void *arg, const void *data, size_t size)
{
    struct proxy *proxy = arg;
    if (!proxy->app)
        return true;
    struct evbuffer *out = bufferevent_get_output(proxy->app);
    if (size) {
        message_write_data(out, proxy->framing, data, size);
        gateway_step(&proxy->visitor, resume_request);
        return may_send(proxy);
    }
    message_write_end(out, proxy->framing);
    proxy->is_sent = true;
    if (proxy->is_watched)
        timer_set(proxy->timer, ANSWER_SECONDS);
    if (proxy->phase == HOLDING)
        advance(proxy);
    return true;
}

static void on_written(struct bufferevent *app, void *arg)
{
    struct proxy *proxy = arg;
    if (may_send(proxy))
        http_read_more(proxy->http);
}

static void send_head(struct proxy *proxy)
{
    struct evbuffer *head = proxy->body; /* which is not yet in use */
    const char *protocol = upgrade_of(proxy);
    rewrite_request(&proxy->how, proxy->http, proxy->visitor.port,
                    json_text(gateway_terms(&proxy->visitor), "host_mask"), head);
    if (protocol) {
        message_write_field(head, "Connection", "Upgrade");
        message_write_field(head, "Upgrade", protocol);
    }
    message_write_framing(head, proxy->framing, http_body_size(proxy->http));
    evbuffer_add(head, "\r\n", 2);
    relay_write(proxy->app, head);
}

static void on_connected(struct visitor *visitor, struct bufferevent *app, bool was_kept)
{
    struct proxy *proxy = (struct proxy *)visitor;
    proxy->app = app;
    proxy->was_kept = was_kept;
    proxy->phase = AWAITING_HEAD;
    proxy->high_water = gateway_high_water(visitor);
    proxy->is_sent = !http_body_size(proxy->http);
    bufferevent_setcb(app, on_readable, on_written, on_event, proxy);
    send_head(proxy);
    if (!proxy->is_sent) {
        bufferevent_set_timeouts(app, NULL, &(struct timeval){.tv_sec = ANSWER_SECONDS});
        bufferevent_set_max_single_write(app, proxy->high_water);
        http_read_stream(proxy->http, on_request_data);
    }
    if (evbuffer_get_length(bufferevent_get_input(app)))
        on_readable(app, proxy);
}

static void on_refused(struct visitor *visitor, const struct error *err)
{
    give_up((struct proxy *)visitor, err);
}

static bool is_one_word(const char *text)
{
    for (; *text; text++)
        if (iscntrl((unsigned char)*text) || *text == ' ')
            return false;
    return true;
}

void proxy_start(struct http_request *http, struct gateway *gateway, int port, const struct rewrite *how,
                 proxy_refuse *refuse)
{
    const char *method = http_method(http), *target = http_target(http);
    uint64_t size = http_body_size(http);
    if (*target != '/' || !is_one_word(target) || !is_one_word(method) || !strcasecmp(method, "CONNECT")) {
        refuse(http, &(struct error){"invalid_request",
                                     "Ask for a path that starts with a slash, and has no spaces."});
        return;
    }
    struct proxy *proxy = xcalloc(sizeof *proxy);
    *proxy =
        (struct proxy){.visitor = {.port = port,
                                   .may_repeat = !size && (!strcmp(method, "GET") || !strcmp(method, "HEAD")),
                                   .on_connected = on_connected,
                                   .on_refused = on_refused},
                       .http = http,
                       .how = *how,
                       .refuse = refuse,
                       .timer = timer_new(on_timer, proxy),
                       .framing = size == HTTP_UNKNOWN_SIZE             ? FRAMING_CHUNKED
                                  : http_header(http, "Content-Length") ? FRAMING_SIZED
                                                                        : FRAMING_NONE,
                       .reader = reader_new(false),
                       .in = must(evbuffer_new()),
                       .body = must(evbuffer_new())};
    proxy->sink = proxy->body;
    http_own(http, on_close, proxy);
    timer_set(proxy->timer, WATCH_AFTER_SECONDS);
    gateway_enter(gateway, &proxy->visitor);
}
