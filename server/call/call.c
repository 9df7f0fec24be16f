#include "server/call/call.h"

#include "paddock/base/error_json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "server/base/large_json.h"
#include "server/call/counters.h"

#include <assert.h>
#include <stdarg.h>
#include <string.h>

#define HEARTBEAT_SECONDS 10

#define TO(state) (1U << (state))

/* The states that may follow each. */
static const unsigned transitions[] = {
    [CALL_OPEN] = TO(CALL_QUEUED) | TO(CALL_SENDING_BYTES) | TO(CALL_SENDING_EVENTS) | TO(CALL_UPGRADED) |
                  TO(CALL_ANSWERED) | TO(CALL_GONE),
    [CALL_QUEUED] = TO(CALL_OPEN) | TO(CALL_GONE),
    [CALL_SENDING_BYTES] = TO(CALL_ANSWERED) | TO(CALL_GONE),
    [CALL_SENDING_EVENTS] = TO(CALL_ANSWERED) | TO(CALL_GONE),
    [CALL_UPGRADED] = TO(CALL_GONE),
    [CALL_ANSWERED] = TO(CALL_GONE),
    [CALL_GONE] = 0,
};

static size_t alive;
static bool logs_all;

/* The one place where a call's state changes. Returns false, and changes nothing, if the table does not allow
 * it. That is no fault: a step may well finish after its call has been refused, or its client has left. */
static bool move_to(struct call *call, enum call_state next)
{
    if (!(transitions[call->state] & TO(next)))
        return false;
    call->state = next;
    return true;
}

bool call_is_over(const struct call *call)
{
    return call->state == CALL_ANSWERED || call->state == CALL_GONE;
}

void call_log_all(bool wanted)
{
    logs_all = wanted;
}

size_t call_count(void)
{
    return alive;
}

static void call_free(struct call *call)
{
    if (call->clear)
        call->clear(call);
    free(call->context);
    json_decref(call->params);
    json_decref(call->body);
    json_decref(call->idempotency);
    if (call->data)
        evbuffer_free(call->data);
    timer_free(call->timer);
    call_charge(call, 0);
    free(call);
    alive--;
}

void call_hold(struct call *call)
{
    call->holds++;
}

void call_release(struct call *call)
{
    if (!--call->holds)
        timer_set(call->timer, 0);
}

void call_charge(struct call *call, size_t size)
{
    budget_set(&call->claim, call->tenant_id, size);
}

static void refuse_over_budget(struct call *call)
{
    call_refuse(call, "rate_limited",
                "Too many of the tenant's large requests and answers are under way. Try again shortly.");
}

static void on_reserved(void *arg, bool granted)
{
    struct call *call = arg;
    if (!granted)
        refuse_over_budget(call);
    else if (!call_is_over(call))
        call->on_reserved(call);
}

void call_reserve(struct call *call, size_t size, call_step *next)
{
    if (call_is_over(call))
        return;
    /* A call that already holds memory gets more without waiting. Otherwise two such calls could wait for
     * each other. */
    if (call->claim.held || (call->parent && call->parent->claim.held)) {
        call_charge(call, call->claim.held + size);
        next(call);
        return;
    }
    call->on_reserved = next;
    budget_request(&call->claim, call->tenant_id, size, on_reserved, call);
    if (budget_is_waiting(&call->claim) && call->http)
        http_watch(call->http);
}

static void count_request(const struct call *call)
{
    if (!call->route)
        return;
    double seconds = loop_now() - call->started;
    counters_add(call->route, call->status, seconds);
    if (logs_all || call->status >= 500)
        log_fields("info",
                   json_pack("{s:s,s:s,s:s,s:i,s:I}", "request_id", call->request_id, "operation",
                             call->route->operation, "tenant_id", call->tenant_id, "status", call->status,
                             "microseconds", (json_int_t)(seconds * 1e6)),
                   "request");
}

/* Nobody wants the answer any more. The same goes for the call's sub-calls. */
static void on_gone(void *arg) // NOLINT(misc-no-recursion): as deep as adapters nest, which is one
{
    struct call *call = arg;
    if (!move_to(call, CALL_GONE))
        return;
    if (call->http)
        count_request(call);
    call->http = NULL;
    call->stream = NULL;
    if (call->parent)
        TAILQ_REMOVE(&call->parent->children, call, link);
    call->parent = NULL;
    while (!TAILQ_EMPTY(&call->children))
        on_gone(TAILQ_FIRST(&call->children));
    for (struct call_hook *hook; (hook = SLIST_FIRST(&call->hooks));) {
        SLIST_REMOVE_HEAD(&call->hooks, link);
        hook->on_gone(call);
    }
    if (call->on_gone)
        call->on_gone(call);
    call_release(call);
}

void call_drop(struct call *call)
{
    on_gone(call);
}

static void on_timer(void *arg)
{
    struct call *call = arg;
    if (!call->holds) {
        call_free(call);
    } else if (call->parent && call->state == CALL_ANSWERED) {
        on_gone(call);
    } else if (move_to(call, CALL_OPEN)) {
        call->start(call);
    } else if (call->stream && call->state == CALL_SENDING_EVENTS) {
        if (!call_backlog(call))
            evbuffer_add_printf(call->stream, ": heartbeat\n\n");
        call_flush(call);
        timer_set(call->timer, HEARTBEAT_SECONDS);
    }
}

struct call *call_new(struct http_request *http)
{
    struct call *call = xcalloc(sizeof *call);
    *call = (struct call){.http = http,
                          .params = json_object(),
                          .body = json_object(),
                          .holds = 1,
                          .started = loop_now(),
                          .timer = timer_new(on_timer, call)};
    TAILQ_INIT(&call->children);
    id_random(call->request_id);
    if (http) {
        http_own(http, on_gone, call);
        http_add_header(http, "Request-Id", call->request_id);
    }
    alive++;
    return call;
}

void call_inherit(struct call *call, const struct call *from)
{
    memcpy(call->request_id, from->request_id, sizeof call->request_id);
    memcpy(call->key_hash, from->key_hash, sizeof call->key_hash);
    memcpy(call->tenant_id, from->tenant_id, sizeof call->tenant_id);
}

void call_adopt(struct call *parent, struct call *child, call_step *start)
{
    if (parent->state == CALL_GONE) {
        on_gone(child);
        return;
    }
    move_to(child, CALL_QUEUED);
    child->parent = parent;
    child->start = start;
    TAILQ_INSERT_TAIL(&parent->children, child, link);
    timer_set(child->timer, 0);
}

void call_add_hook(struct call *call, struct call_hook *hook)
{
    SLIST_INSERT_HEAD(&call->hooks, hook, link);
}

void *call_context_new(struct call *call, const char *type, size_t size, call_step *clear)
{
    assert(!call->context);
    call->context_type = type;
    call->clear = clear;
    return call->context = xcalloc(size);
}

void *call_context(const struct call *call, const char *type)
{
    assert(call->context && !strcmp(call->context_type, type));
    return call->context;
}

/* Returns whether an HTTP client still wants the answer. A sub-call's is delivered here. */
static bool conclude(struct call *call, int status, const struct error *err, json_t *body)
{
    if (!move_to(call, CALL_ANSWERED))
        return false;
    call->status = call->status ? call->status : status;
    if (call->parent) {
        timer_set(call->timer, 0);
        call->sink.on_reply(call->parent, err, body);
    }
    return call->http;
}

static void on_printed(void *arg, char *text)
{
    struct call *call = arg;
    call_charge(call, strlen(text));
    if (call->http)
        http_respond_printed(call->http, call->status, text);
    else
        free(text);
    call_release(call);
}

/* A large answer counts against its tenant's budget until the client has read it. If the budget is spent,
 * only a GET is refused, because only a GET can safely be asked again. */
void call_reply(struct call *call, int status, json_t *body)
{
    size_t weight = body && call->http && !call_is_over(call) ? json_weight(body) : 0;
    bool large = weight > LARGE_JSON_PRINT, only_reads = call->route && !strcmp(call->route->method, "GET");
    if (large && only_reads && budget_is_spent(call->tenant_id))
        refuse_over_budget(call);
    if (!conclude(call, status, NULL, body))
        return;
    if (!large) {
        http_respond_json(call->http, status, body);
        return;
    }
    call_charge(call, 2 * weight);
    call_hold(call);
    large_json_print(call->tenant_id, body, on_printed, call);
}

void call_reply_printed(struct call *call, int status, const void *json, size_t size)
{
    bool large = size > LARGE_JSON_PRINT;
    if (large && budget_is_spent(call->tenant_id))
        refuse_over_budget(call);
    if (!conclude(call, status, NULL, NULL))
        return;
    if (large)
        call_charge(call, size);
    http_respond_printed(call->http, status, must(strndup(json, size)));
}

void call_reply_result(struct call *call, const struct result *result)
{
    if (result->status)
        call_reply(call, result->status, result->body);
    else
        call_refuse(call, "internal", "the database's answer has no status");
}

void call_fail_with(struct call *call, const struct error *err, json_t *extra)
{
    int status = error_status(err->code);
    if (!strcmp(err->code, "internal"))
        log_fields("error",
                   json_pack("{s:s,s:s?}", "request_id", call->request_id, "operation",
                             call->route ? call->route->operation : NULL),
                   "%s", err->detail);
    if (call->word_error) {
        call->word_error(call, err);
    } else if (call->state == CALL_SENDING_EVENTS && call->http) {
        json_auto_t *message = error_to_json(err);
        call_event(call, NULL, "error", json_take(message, "error"));
        call_end(call);
    } else if (call->state == CALL_UPGRADED) {
        http_abort(call->http);
    } else if (conclude(call, status, err, NULL)) {
        if (call->stream)
            http_abort(call->http);
        else
            http_respond_problem(call->http, err, extra);
    }
}

void call_fail(struct call *call, const struct error *err)
{
    call_fail_with(call, err, NULL);
}

void call_refuse(struct call *call, const char *code, const char *format, ...)
{
    struct error err;
    va_list args;
    va_start(args, format);
    vsnprintf(err.detail, sizeof err.detail, format, args);
    va_end(args);
    snprintf(err.code, sizeof err.code, "%s", code);
    call_fail(call, &err);
}

void call_header(struct call *call, const char *name, const char *value)
{
    if (call->http)
        http_add_header(call->http, name, value);
}

static void on_drain(void *arg)
{
    struct call *call = arg, *child;
    if (call->on_drain)
        call->on_drain(call);
    TAILQ_FOREACH (child, &call->children, link)
        if (child->on_drain && !call_is_over(child))
            child->on_drain(child);
}

static struct evbuffer *begin_stream(struct call *call, int status, const char *type, uint64_t size)
{
    call->status = status;
    return call->stream = http_stream_begin(call->http, status, type, size, on_drain);
}

struct evbuffer *call_stream(struct call *call, int status, const char *type, uint64_t size)
{
    return call->http && move_to(call, CALL_SENDING_BYTES) ? begin_stream(call, status, type, size) : NULL;
}

void call_flush(struct call *call)
{
    if (call->stream)
        http_stream_flush(call->http);
}

void call_events_begin(struct call *call)
{
    if (!move_to(call, CALL_SENDING_EVENTS) || !call->http)
        return;
    call_header(call, "X-Accel-Buffering", "no");
    begin_stream(call, 200, "text/event-stream", HTTP_UNKNOWN_SIZE);
    timer_set(call->timer, HEARTBEAT_SECONDS);
}

void call_event(struct call *call, const char *id, const char *name, json_t *data)
{
    json_auto_t *owned = data;
    call_event_printed(call, id, name, owned, NULL);
}

void call_event_printed(struct call *call, const char *id, const char *name, json_t *data, const char *text)
{
    call_events_begin(call);
    if (call_is_over(call))
        return;
    if (call->parent && call->sink.on_event)
        call->sink.on_event(call->parent, name, data);
    if (!call->stream)
        return;
    AUTO_FREE char *printed = text ? NULL : json_print(data);
    text = text ? text : printed;
    if (id)
        evbuffer_add_printf(call->stream, "id: %s\n", id);
    evbuffer_add_printf(call->stream, "event: %s\ndata: ", name);
    evbuffer_add(call->stream, text, strlen(text));
    evbuffer_add(call->stream, "\n\n", 2);
    call_flush(call);
}

size_t call_backlog(const struct call *call)
{
    const struct evbuffer *stream = call->parent ? call->parent->stream : call->stream;
    return stream ? evbuffer_get_length(stream) : 0;
}

void call_end(struct call *call)
{
    if (conclude(call, 200, NULL, NULL))
        http_stream_end(call->http);
}

void call_upgrade(struct call *call, const char *protocol,
                  void (*on_socket)(void *call, int fd, const void *early, size_t size))
{
    if (!call->http || !move_to(call, CALL_UPGRADED))
        return;
    call->status = 101;
    http_upgrade(call->http, protocol, on_socket);
}
