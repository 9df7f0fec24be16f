/* What a hostile helper sends to the server's file handlers. The first byte picks the handler and whether the
 * call has an Idempotency-Key, and the second the size of each read. The call plumbing is replaced, to check
 * what the handlers ask of it. */
/* Links: server/api/files/helper.c server/api/files/queries.c server/api/files/download.c */
/* Links: server/api/files/attachment.c */
/* Links: server/api/files/upload.c server/api/files/shape.c server/call/range.c server/call/once.c */
#include "paddock/base/loop.h"
#include "server/api/files/files.h"
#include "server/workers/admission_query.h"
#include "server/workers/worker_call.h"
#include "server/workers/worker_stream.h"

static call_step *const handlers[] = {
    files_stat,   files_list, files_grep,  files_read, files_watch, files_download, files_archive_download,
    files_upload, files_edit, files_delete};
static struct bufferevent *helper;
static uint64_t declared;

void *call_context_new(struct call *call, const char *type, size_t size, call_step *clear)
{
    call->clear = clear;
    return call->context = xcalloc(size);
}

void *call_context(const struct call *call, const char *type)
{
    return call->context;
}

bool call_is_over(const struct call *call)
{
    return call->state == CALL_ANSWERED;
}

void call_hold(struct call *call)
{
    call->holds++;
}

void call_release(struct call *call)
{
    if (--call->holds < 0)
        abort();
}

void call_reserve(struct call *call, size_t size, call_step *next)
{
    next(call);
}

void database_call(const char *lane, const char *function, json_t *request, const void *data, size_t size,
                   database_done *done, void *arg)
{
    json_decref(request);
    if (done)
        done(arg, NULL, &(struct result){0});
}

void admission_query(struct call *call, json_t *body, const struct admission_steps *steps)
{
    steps->on_admitted(call, &(struct admission){0}, &(struct result){0});
}

void worker_stream_open(struct call *call, const struct admission *admission, json_t *request,
                        void (*next)(struct call *call, struct bufferevent *stream))
{
    struct bufferevent *pair[2];
    bufferevent_pair_new(loop, 0, pair);
    helper = pair[1];
    next(call, pair[0]);
}

struct link_peer *worker_peer(const struct worker_address *worker)
{
    return NULL;
}

void link_allow_stalls(struct bufferevent *link)
{
}

void link_finish(const struct link_peer *peer, struct bufferevent *link)
{
    bufferevent_free(link);
}

void call_reply(struct call *call, int status, json_t *body)
{
    free(body ? json_print(body) : NULL);
    call->state = CALL_ANSWERED;
}

void call_fail(struct call *call, const struct error *err)
{
    if (error_status(err->code) == 500 || error_status(err->code) == 401)
        abort();
    call->state = CALL_ANSWERED;
}

void call_refuse(struct call *call, const char *code, const char *format, ...)
{
    call->state = CALL_ANSWERED;
}

void call_header(struct call *call, const char *name, const char *value)
{
}

struct evbuffer *call_stream(struct call *call, int status, const char *type, uint64_t size)
{
    if (call->stream)
        abort();
    declared = size;
    return call->stream = must(evbuffer_new());
}

size_t call_backlog(const struct call *call)
{
    return call->stream ? evbuffer_get_length(call->stream) : 0;
}

void call_flush(struct call *call)
{
    if (call_backlog(call) > declared)
        abort();
}

void call_event(struct call *call, const char *id, const char *name, json_t *data)
{
    json_decref(data);
}

/* A download that is short must never look whole. */
void call_end(struct call *call)
{
    if (call->stream && declared != HTTP_UNKNOWN_SIZE && call_backlog(call) != declared)
        abort();
    call->state = CALL_ANSWERED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    if (!loop)
        loop_open();
    json_auto_t *params = json_pack("{s:s,s:s}", "path", "/a", "range", data[1] & 1 ? "bytes=1-" : "");
    json_auto_t *body = json_pack("{s:s,s:s}", "old", "a", "new", "b");
    json_auto_t *key = data[0] & 0x80 ? json_pack("{s:s}", "hash", "key") : NULL;
    struct call call = {.params = params, .body = body, .idempotency = key};
    handlers[data[0] % COUNT(handlers)](&call);
    for (size_t at = 2, step = data[1] + 1UL; at < size; at += step) {
        bufferevent_write(helper, data + at, step < size - at ? step : size - at);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    call.clear(&call);
    if (call.holds)
        abort();
    free(call.context);
    if (call.stream)
        evbuffer_free(call.stream);
    bufferevent_free(helper);
    event_base_loop(loop, EVLOOP_NONBLOCK);
    return 0;
}
