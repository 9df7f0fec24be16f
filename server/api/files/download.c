/* Streams a file or an archive from the helper to the client. */
#include "server/api/files/attachment.h"
#include "server/api/files/files.h"
#include "server/api/files/helper.h"
#include "server/call/range.h"

#include "paddock/base/file.h"

static const struct shape extent[] = {
    {"size", JSON_INTEGER, SHAPE_OPTIONAL},
    {"first", JSON_INTEGER, SHAPE_OPTIONAL},
    {"count", JSON_INTEGER, SHAPE_OPTIONAL},
    {0},
};

static void begin_stream(struct call *call, int status, const char *type, uint64_t size)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    /* A browser must not run a sandbox's file as a page of this origin. */
    call_header(call, "X-Content-Type-Options", "nosniff");
    helper->expected = size;
    helper->sink = call_stream(call, status, type, size);
}

static void begin_file(struct call *call, json_t *body)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    json_int_t size = json_int(body, "size"), first = json_int(body, "first"),
               count = json_int(body, "count");
    bool ranged = json_get(helper->request, "range") && json_get(body, "size");
    if (count > size - first) {
        helper_reject(call);
    } else if (ranged && !count) {
        call_header(call, "Content-Range", PATH("bytes */%lld", size));
        call_refuse(call, "range_not_satisfiable", "The range lies outside the file, which has %lld bytes.",
                    size);
    } else {
        call_header(call, "Accept-Ranges", "bytes");
        if (ranged)
            call_header(call, "Content-Range", PATH("bytes %lld-%lld/%lld", first, first + count - 1, size));
        const char *type = json_flag(call->params, "as_attachment")
                               ? attachment_describe(call, json_str(call->params, "path"))
                               : "application/octet-stream";
        begin_stream(call, ranged ? 206 : 200, type,
                     json_get(body, "size") ? (uint64_t)count : HTTP_UNKNOWN_SIZE);
    }
}

static struct evbuffer *pass_bytes(struct call *call, uint64_t size)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    return helper->received <= helper->expected ? helper->sink : NULL;
}

static void end_stream(struct call *call, json_t *body)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (helper->sink && (helper->expected == HTTP_UNKNOWN_SIZE || helper->received == helper->expected))
        call_end(call);
    else if (helper->sink || !call_is_over(call))
        helper_reject(call);
}

void files_download(struct call *call)
{
    static const struct helper_script script = {"download", .begin = extent, .on_begin = begin_file,
                                                .on_bytes = pass_bytes, .on_end = end_stream};
    json_t *request = helper_start(call, &script);
    /* Downloads have no ETag or Last-Modified, so an If-Range never matches, and the whole file is sent. */
    if (!call->http || !http_header(call->http, "If-Range"))
        json_object_set_new(request, "range", range_parse(json_str(call->params, "range")));
}

/* The answer starts only with the first bytes, so that an early failure still gets its own status. */
static struct evbuffer *pass_archive(struct call *call, uint64_t size)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (!helper->sink)
        begin_stream(call, 200, json_flag(call->params, "gzip") ? "application/gzip" : "application/x-tar",
                     HTTP_UNKNOWN_SIZE);
    return helper->sink;
}

void files_archive_download(struct call *call)
{
    static const struct helper_script script = {"archive_get", .only_reads = true, .on_bytes = pass_archive,
                                                .on_end = end_stream};
    helper_start(call, &script);
}
