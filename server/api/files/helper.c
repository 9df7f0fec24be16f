#include "server/api/files/helper.h"

#include "paddock/base/buffer.h"
#include "paddock/net/relay.h"
#include "paddock/protocol/frame.h"
#include "server/workers/admission_query.h"
#include "server/workers/worker_call.h"
#include "server/workers/worker_stream.h"

#include <event2/event.h>
#include <string.h>

#define FRAME_SIZE_MAX (160 * KIB)
/* Once an answer reaches LARGE_ANSWER, reading pauses until its tenant's budget has LARGE_ANSWER_ROOM
 * free. */
#define LARGE_ANSWER (256 * KIB)
#define LARGE_ANSWER_ROOM (16 * MIB)
/* Longer than a sandbox takes to start, and than any of the helper's own time limits. */
static const struct timeval patience = {.tv_sec = 300};

/* The helper takes the end of its stream as the order to stop. */
static void hang_up(struct call *call)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (helper->stream)
        bufferevent_free(TAKE(helper->stream));
    if (helper->acting)
        call_release(call);
    helper->acting = false;
}

/* The helper has sent its last frame, and expects no more. */
static void part(struct call *call)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (helper->stream)
        link_finish(helper->worker, TAKE(helper->stream));
    hang_up(call);
}

static void on_gone(struct call *call)
{
    if (!CALL_CONTEXT(call, struct helper)->acting)
        hang_up(call);
}

static void clear(struct call *call)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    hang_up(call);
    free(helper->worker);
    json_decref(helper->request);
    json_decref(helper->items);
    json_decref(helper->earlier);
    once_clear(&helper->once, call);
    evbuffer_free(helper->bytes);
}

void helper_reject(struct call *call)
{
    hang_up(call);
    call_refuse(call, "conflict", "The sandbox sent an answer that makes no sense. Stop it, and try again.");
}

void helper_reply(struct call *call, json_t *body)
{
    once_reply(&CALL_CONTEXT(call, struct helper)->once, call, 200, body);
}

static void take_bytes(struct call *call, struct evbuffer *in)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    size_t size = evbuffer_get_length(in) < helper->due ? evbuffer_get_length(in) : helper->due;
    /* The bytes are copied. Moving the input's blocks would keep a whole block in memory for each byte that
     * trickles in. */
    evbuffer_add(helper->sink, evbuffer_pullup(in, (ssize_t)size), size);
    evbuffer_drain(in, size);
    helper->due -= size;
    if (helper->due && size >= 2 * KIB)
        helper->due -= relay_read_burst(helper->stream, helper->sink,
                                        helper->due < RELAY_BURST_MAX ? helper->due : RELAY_BURST_MAX);
    if (helper->sink != helper->bytes)
        call_flush(call);
}

static void expect_bytes(struct call *call, json_int_t size)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    bool sane = size >= 0 && helper->script->on_bytes &&
                !__builtin_add_overflow(helper->received, size, &helper->received);
    helper->sink = sane ? helper->script->on_bytes(call, size) : NULL;
    helper->due = size;
    if (!helper->sink)
        helper_reject(call);
}

static void run_step(struct call *call, void (*step)(struct call *, json_t *), const struct shape *shape,
                     const json_t *body)
{
    json_auto_t *checked = step ? shape_copy(shape ? shape : shape_nothing, body) : NULL;
    if (checked)
        step(call, checked);
    else
        helper_reject(call);
}

static void send_no_bytes(struct call *call, json_t *body)
{
    helper_send_end(call);
}

static void take_begin(struct call *call, const json_t *begin)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    const struct helper_script *script = helper->script;
    helper->begun = true;
    link_allow_stalls(helper->stream);
    helper->once.in_doubt = false;
    if (id_valid(json_text(begin, "guest")))
        snprintf(helper->guest, sizeof helper->guest, "%s", json_str(begin, "guest"));
    if (begin)
        run_step(call, script->on_begin ? script->on_begin : send_no_bytes, script->begin, begin);
    else
        helper_reject(call);
}

static void take_frame(struct call *call, const json_t *head)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    const struct helper_script *script = helper->script;
    struct error err;
    if (shape_error(head, &err)) {
        (helper->begun ? hang_up : part)(call);
        helper->once.in_doubt = !strcmp(err.code, "outcome_unknown");
        once_fail(&helper->once, call, &err);
    } else if (!helper->begun && (script->on_begin || (helper->once.order && json_get(head, "begin")))) {
        take_begin(call, json_get(head, "begin"));
    } else if (json_get(head, "bytes")) {
        expect_bytes(call, json_int(head, "bytes"));
    } else if (json_get(head, "item")) {
        run_step(call, script->on_item, script->item, json_get(head, "item"));
    } else {
        part(call);
        run_step(call, json_get(head, "end") ? script->on_end : NULL, script->end, json_get(head, "end"));
    }
}

static void read_on(struct call *call)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (helper->stream && !(bufferevent_get_enabled(helper->stream) & EV_READ))
        bufferevent_enable(helper->stream, EV_READ);
}

static void reserve_if_large(struct call *call)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    size_t kept = helper->sink == helper->bytes ? evbuffer_get_length(helper->bytes) : 0;
    kept += json_array_size(helper->items) ? helper->items_size : 0;
    if (!helper->stream || helper->reserved || kept < LARGE_ANSWER)
        return;
    helper->reserved = true;
    bufferevent_disable(helper->stream, EV_READ);
    call_reserve(call, LARGE_ANSWER_ROOM, read_on);
}

static void on_readable(struct bufferevent *stream, void *arg)
{
    struct call *call = arg;
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    struct evbuffer *in = bufferevent_get_input(stream);
    /* Reading ahead gets a small file's last frame together with its bytes. The exchange then ends before the
     * client can hang up, so the link can be reused. */
    if (helper->script->on_bytes && !helper->received)
        relay_read_ahead(stream);
    for (size_t before; helper->stream && (before = evbuffer_get_length(in));) {
        AUTO_FRAME struct frame frame = {0};
        struct error err;
        if (helper->due) {
            take_bytes(call, in);
            continue;
        }
        int taken = frame_take(in, FRAME_SIZE_MAX, &frame, &err);
        if (!taken)
            break;
        helper->items_size += before - evbuffer_get_length(in);
        if (taken < 0)
            helper_reject(call);
        else
            take_frame(call, frame.head);
    }
    if (helper->stream && call_backlog(call) >= HELPER_HIGH_WATER)
        bufferevent_disable(stream, EV_READ);
    reserve_if_large(call);
}

static void on_written(struct bufferevent *stream, void *arg)
{
    struct call *call = arg;
    if (call->http)
        http_read_more(call->http);
    else if (call->parent && call->sink.on_room && CALL_CONTEXT(call, struct helper)->begun)
        call->sink.on_room(call->parent, call);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    if (what & BEV_EVENT_CONNECTED)
        return;
    hang_up(arg);
    if (what & BEV_EVENT_TIMEOUT)
        call_refuse(arg, "worker_unavailable",
                    "The sandbox did not answer for 5 minutes. Stop it, and try again.");
    else
        call_refuse(
            arg, "worker_unavailable",
            "The sandbox broke off: it was stopped, or ran out of memory. Check the file, and try again.");
}

void helper_allow_silence(struct call *call, bool allowed)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (helper->stream)
        bufferevent_set_timeouts(helper->stream, allowed ? NULL : &patience, &patience);
}

static void on_open(struct call *call, struct bufferevent *stream)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    helper->stream = stream;
    helper->once.in_doubt = true;
    bufferevent_setcb(stream, on_readable, on_written, on_event, call);
    bufferevent_setwatermark(stream, EV_WRITE, HELPER_HIGH_WATER / 2, 0);
    bufferevent_set_max_single_write(stream, HELPER_HIGH_WATER);
    bufferevent_enable(stream, EV_READ);
    helper_allow_silence(call, false);
    on_readable(stream, call);
}

static void on_admitted(struct call *call, const struct admission *admission, const struct result *result)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    once_begin(&helper->once, call, result);
    json_object_set(helper->request, "once", helper->once.order);
    if (json_flag(call->params, "elevate") && json_flag(admission->sandbox, "sudo"))
        json_object_set_new(helper->request, "elevate", json_true());
    helper->worker = worker_peer(&admission->worker);
    worker_stream_open(call, admission, helper->request, on_open);
}

static bool on_repeated_body(void *arg, const void *data, size_t size)
{
    struct helper *helper = CALL_CONTEXT((struct call *)arg, struct helper);
    once_add_content(&helper->once, data, size);
    if (!size)
        once_replay(&helper->once, arg, helper->earlier);
    return true;
}

static void on_replayed(struct call *call, const struct result *result)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    helper->earlier = json_pack("{s:i,s:O?,s:O?}", "status", result->status, "body", result->body,
                                "content_hash", json_get(result->more, "content_hash"));
    if (helper->script->streams && call->http)
        http_read_stream(call->http, on_repeated_body);
    else
        once_replay(&helper->once, call, helper->earlier);
}

/* A path may come in either of two members, which the schemas cannot say. */
static bool names_its_paths(const json_t *request)
{
    if (!json_is(request, "op", "move"))
        return json_get(request, "path") || json_get(request, "path_base64");
    return (json_get(request, "from") || json_get(request, "from_base64")) &&
           (json_get(request, "to") || json_get(request, "to_base64"));
}

json_t *helper_start(struct call *call, const struct helper_script *script)
{
    static const struct admission_steps steps = {.on_admitted = on_admitted, .on_replayed = on_replayed};
    static const char *const query[] = {"path", "path_base64", "recursive", "append",
                                        "text", "gzip",        "user",      "entries"};
    struct helper *helper = CALL_CONTEXT_NEW(call, struct helper, clear);
    *helper = (struct helper){.script = script,
                              .request = json_copy(call->body),
                              .items = json_array(),
                              .bytes = must(evbuffer_new())};
    json_object_set_new(helper->request, "op", json_string(script->op));
    for (size_t i = 0; i < COUNT(query); i++)
        json_object_set(helper->request, query[i], json_get(call->params, query[i]));
    call->on_gone = on_gone;
    call->on_drain = read_on;
    if (script->only_reads && call->http)
        http_watch(call->http);
    if (names_its_paths(helper->request))
        admission_query(call, call->body, &steps);
    else
        call_refuse(call, "invalid_request",
                    "%s missing. Give an absolute path, such as /workspace/notes.txt.",
                    json_is(helper->request, "op", "move") ? "\"from\" or \"to\" is" : "\"path\" is");
    return helper->request;
}

static void send_frame(struct helper *helper, const char *type, json_t *body)
{
    json_auto_t *head = json_pack("{s:o}", type, body);
    frame_add(bufferevent_get_output(helper->stream), head, NULL, 0);
}

bool helper_send(struct call *call, struct evbuffer *bytes)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (!helper->stream)
        return false;
    send_frame(helper, "bytes", json_integer((json_int_t)evbuffer_get_length(bytes)));
    buffer_move(bufferevent_get_output(helper->stream), bytes);
    return evbuffer_get_length(bufferevent_get_output(helper->stream)) < HELPER_HIGH_WATER;
}

static void on_committed(struct call *call, const struct result *result)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    /* A repeat that already has an answer stops here. An archive is the exception: it has no receipt and is
     * unpacked as it arrives, so its helper must be allowed to finish. */
    if (!result || (result->replayed && *helper->guest)) {
        hang_up(call);
        if (result)
            once_reply(&helper->once, call, result->status, result->body);
    } else if (helper->stream) {
        helper->acting = helper->once.in_doubt = true;
        call_hold(call);
        send_frame(helper, "end", json_pack("{s:I}", "stamp", json_int(result->more, "stamp")));
    }
}

void helper_send_end(struct call *call)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (helper->stream && helper->once.order)
        once_commit(&helper->once, call, *helper->guest ? helper->guest : NULL, on_committed);
    else if (helper->stream)
        send_frame(helper, "end", json_object());
    helper_allow_silence(call, false);
}
