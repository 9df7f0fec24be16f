/* StreamInput: a request of many frames, the first naming a process and the rest carrying its input. */
#include "server/adapters/e2b/adapter.h"
#include "server/adapters/e2b/envelope.h"
#include "server/call/call_sub.h"

/* A frame is kept in memory until it is whole. Small frames are always taken; large ones share a budget. */
#define SMALL_FRAME (256 * KIB)
#define ALL_HELD_MAX (64 * MIB)

struct input_stream {
    struct evbuffer *in;
    size_t held;        /* its part of `all_held` */
    json_t *command_id; /* once the process has been found */
    bool whole, waiting;
};

static size_t all_held;

static void pump(struct call *call);

static void clear(struct call *call)
{
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    all_held -= stream->held;
    evbuffer_free(stream->in);
    json_decref(stream->command_id);
}

static void on_written(struct call *call, const struct error *err, json_t *body)
{
    if (e2b_failed(call, err))
        return;
    CALL_CONTEXT(call, struct input_stream)->waiting = false;
    pump(call);
}

static void on_found(struct call *call, const struct error *err, json_t *page)
{
    const json_t *command = e2b_found_process(call, err, page);
    if (!command)
        return;
    CALL_CONTEXT(call, struct input_stream)->command_id = json_incref(json_get(command, "id"));
    on_written(call, NULL, NULL);
}

static void take_message(struct call *call, json_t *message)
{
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    if (json_get(message, "keepalive"))
        return;
    stream->waiting = true;
    if (!stream->command_id) {
        json_object_update(call->body, json_get(message, "start"));
        e2b_find_process(call, "running", on_found);
    } else if (e2b_take_input(call, json_get(message, "data"))) {
        call->paid = false; /* a stream has no end, so each of its frames counts as a request */
        call_sub(call, "command_stdin", e2b_params(call, json_pack("{s:O}", "id", stream->command_id)), NULL,
                 call->data, &(struct call_sink){.on_reply = on_written});
    }
}

static void finish(struct call *call)
{
    const struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    json_auto_t *nothing = json_object();
    if (evbuffer_get_length(stream->in) || !stream->command_id)
        call_refuse(call, "invalid_request", "The body ends inside a frame, or names no process.");
    else if (e2b_stream_add(call, ENVELOPE_MESSAGE, nothing))
        e2b_stream_end(call, NULL);
}

static void pump(struct call *call)
{
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    while (!stream->waiting && !call_is_over(call)) {
        json_auto_t *message = NULL;
        struct error err;
        if (envelope_take(stream->in, &message, &err)) {
            call_fail(call, &err);
        } else if (message) {
            take_message(call, message);
        } else if (stream->whole) {
            finish(call);
        } else {
            http_read_more(call->http);
            return;
        }
    }
}

static bool on_data(void *arg, const void *data, size_t size)
{
    struct call *call = arg;
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    stream->whole = !size;
    evbuffer_add(stream->in, data, size);
    pump(call);
    all_held -= stream->held;
    stream->held = evbuffer_get_length(stream->in);
    if (stream->held > SMALL_FRAME && all_held + stream->held > ALL_HELD_MAX) {
        call_refuse(call, "rate_limited",
                    "Too many large frames are under way. Send the input in smaller parts.");
        evbuffer_drain(stream->in, stream->held);
        stream->held = 0;
    }
    all_held += stream->held;
    return !stream->waiting;
}

void e2b_stream_input(struct call *call)
{
    struct input_stream *stream = CALL_CONTEXT_NEW(call, struct input_stream, clear);
    stream->in = must(evbuffer_new());
    http_read_stream(call->http, on_data);
}
