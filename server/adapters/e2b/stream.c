/* A Connect call that streams its answer: messages, keepalives, a deadline, and exactly one last frame. */
#include "server/adapters/e2b/adapter.h"
#include "server/adapters/e2b/envelope.h"

#include "paddock/base/loop.h"

#include <string.h>

#define KEEPALIVE_SECONDS 10

struct stream {
    json_t *keepalive;
    struct timer *silence, *deadline;
    call_step *on_open;
};

static void clear(struct call *call)
{
    struct stream *stream = CALL_CONTEXT(call, struct stream);
    json_decref(stream->keepalive);
    timer_free(stream->silence);
    timer_free(stream->deadline);
}

bool e2b_stream_add(struct call *call, int flags, const json_t *message)
{
    if (call_is_over(call) ||
        (!call->stream && !call_stream(call, 200, "application/connect+json", HTTP_UNKNOWN_SIZE)))
        return false;
    envelope_add(call->stream, flags, message);
    call_flush(call);
    return true;
}

void e2b_stream_send(struct call *call, json_t *message)
{
    if (e2b_stream_add(call, ENVELOPE_MESSAGE, message))
        timer_set(CALL_CONTEXT(call, struct stream)->silence, KEEPALIVE_SECONDS);
    json_decref(message);
}

void e2b_stream_end(struct call *call, json_t *error)
{
    json_auto_t *last = json_pack("{s:o*}", "error", error);
    if (e2b_stream_add(call, ENVELOPE_END, last))
        call_end(call);
}

static void on_silence(void *arg)
{
    struct call *call = arg;
    struct stream *stream = CALL_CONTEXT(call, struct stream);
    if (call_backlog(call))
        timer_set(stream->silence, KEEPALIVE_SECONDS);
    else
        e2b_stream_send(call, json_incref(stream->keepalive));
}

static void on_deadline(void *call)
{
    call_refuse(call, "deadline_exceeded", "The call's timeout has passed.");
}

void e2b_stream_parse(struct call *call, struct evbuffer *in, size_t size, body_step *next)
{
    struct evbuffer *text = must(evbuffer_new());
    envelope_take(in, size, text);
    body_parse(call, text, JSON_REJECT_DUPLICATES, next);
    evbuffer_free(text);
}

bool e2b_stream_refuses(struct call *call, const json_t *message, const struct error *err)
{
    if (err && !strcmp(err->code, "too_large"))
        call_fail(call, err);
    else if (!json_is_object(message))
        call_refuse(call, "invalid_request",
                    "The frame must hold a JSON object, with no NUL in its strings.");
    return !json_is_object(message);
}

static void on_message(struct call *call, json_t *message, const struct error *err)
{
    if (e2b_stream_refuses(call, message, err))
        return;
    json_object_update(call->body, message);
    call_header(call, "X-Accel-Buffering", "no");
    CALL_CONTEXT(call, struct stream)->on_open(call);
}

void e2b_stream_open(struct call *call, json_t *keepalive, call_step *next)
{
    struct stream *stream = CALL_CONTEXT_NEW(call, struct stream, clear);
    struct error err;
    size_t size;
    *stream = (struct stream){keepalive, timer_new(on_silence, call), timer_new(on_deadline, call), next};
    int whole = envelope_peek(call->data, &size, &err);
    if (whole < 0)
        call_fail(call, &err);
    else if (!whole || evbuffer_get_length(call->data) > ENVELOPE_HEAD_SIZE + size)
        call_refuse(call, "invalid_request", "The body must be exactly one Connect frame.");
    else
        e2b_stream_parse(call, call->data, size, on_message);
}

double e2b_stream_timeout(const struct call *call)
{
    const char *header = http_header(call->http, "Connect-Timeout-Ms");
    long long milliseconds = header ? strtoll(header, NULL, 10) : 0;
    return milliseconds > 0 && milliseconds <= UINT32_MAX ? (double)milliseconds / 1000 : 0;
}

void e2b_stream_limit(struct call *call)
{
    if (e2b_stream_timeout(call) > 0)
        timer_set(CALL_CONTEXT(call, struct stream)->deadline, e2b_stream_timeout(call));
}
