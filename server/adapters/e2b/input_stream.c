/* StreamInput: a request of many frames, the first naming a process and the rest carrying its input. */
#include "server/adapters/e2b/adapter.h"
#include "server/adapters/e2b/envelope.h"
#include "server/call/call_sub.h"

struct input_stream {
    struct evbuffer *in;
    json_t *command_id; /* once the process has been found */
    bool admitted;      /* the next frame is large, and has been given room */
    bool whole, waiting, pumping;
};

static void pump(struct call *call);

static void clear(struct call *call)
{
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    evbuffer_free(stream->in);
    json_decref(stream->command_id);
}

static void go_on(struct call *call)
{
    CALL_CONTEXT(call, struct input_stream)->waiting = false;
    pump(call);
}

static void end_frame(struct call *call)
{
    CALL_CONTEXT(call, struct input_stream)->admitted = false;
    call_charge(call, 0);
    call->paid = false; /* a stream has no end, so each of its frames counts as a request */
    go_on(call);
}

static void on_written(struct call *call, const struct error *err, json_t *body)
{
    if (!e2b_failed(call, err))
        end_frame(call);
}

static void on_found(struct call *call, const struct error *err, json_t *page)
{
    const json_t *command = e2b_found_process(call, err, page);
    if (!command)
        return;
    CALL_CONTEXT(call, struct input_stream)->command_id = json_incref(json_get(command, "id"));
    end_frame(call);
}

static void on_message(struct call *call, json_t *message, const struct error *err)
{
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    if (e2b_stream_refuses(call, message, err))
        return;
    if (json_get(message, "keepalive")) {
        end_frame(call);
    } else if (!stream->command_id) {
        json_object_update_new(call->body,
                               json_pack("{s:{s:O*}}", "process", "pid",
                                         json_get(json_get(json_get(message, "start"), "process"), "pid")));
        e2b_find_process(call, "running", on_found);
    } else if (e2b_take_input(call, json_get(message, "data"))) {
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

/* A step that ends at once calls this again. That inner call returns, and the outer one's loop goes on. */
static void pump(struct call *call)
{
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    if (stream->pumping)
        return;
    stream->pumping = true;
    while (!stream->waiting && !call_is_over(call)) {
        struct error err;
        size_t size;
        int whole = envelope_peek(stream->in, &size, &err);
        if (whole < 0) {
            call_fail(call, &err);
        } else if (body_is_large(size) && !stream->admitted) {
            stream->waiting = stream->admitted = true;
            body_admit(call, size, go_on);
        } else if (whole) {
            stream->waiting = true;
            e2b_stream_parse(call, stream->in, size, on_message);
        } else if (stream->whole) {
            finish(call);
        } else {
            http_read_more(call->http);
            break;
        }
    }
    stream->pumping = false;
}

static bool on_data(void *arg, const void *data, size_t size)
{
    struct call *call = arg;
    struct input_stream *stream = CALL_CONTEXT(call, struct input_stream);
    stream->whole = !size;
    evbuffer_add(stream->in, data, size);
    pump(call);
    return !stream->waiting;
}

void e2b_stream_input(struct call *call)
{
    struct input_stream *stream = CALL_CONTEXT_NEW(call, struct input_stream, clear);
    stream->in = must(evbuffer_new());
    http_read_stream(call->http, on_data);
}
