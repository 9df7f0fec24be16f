/* A Connect call that streams its answer: messages, keepalives, a deadline, and exactly one last frame. */
#include "server/adapters/e2b/adapter.h"
#include "server/adapters/e2b/envelope.h"

#include "paddock/base/loop.h"

#define KEEPALIVE_SECONDS 10

struct stream {
    json_t *keepalive;
    struct timer *silence, *deadline;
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

bool e2b_stream_open(struct call *call, json_t *keepalive)
{
    struct stream *stream = CALL_CONTEXT_NEW(call, struct stream, clear);
    struct error err;
    *stream = (struct stream){keepalive, timer_new(on_silence, call), timer_new(on_deadline, call)};
    json_auto_t *message = NULL;
    if (envelope_take(call->data, &message, &err)) {
        call_fail(call, &err);
        return false;
    }
    if (!message || evbuffer_get_length(call->data)) {
        call_refuse(call, "invalid_request", "The body must be exactly one Connect frame.");
        return false;
    }
    json_object_update(call->body, message);
    call_header(call, "X-Accel-Buffering", "no");
    return true;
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
