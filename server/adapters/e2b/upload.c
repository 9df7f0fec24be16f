/* POST /files: a raw, gzip or multipart body, streamed into one native upload for each file. */
#include "server/adapters/e2b/adapter.h"
#include "server/adapters/e2b/multipart.h"

#include "paddock/base/buffer.h"
#include "server/api/files/helper.h"
#include "server/call/call_sub.h"

#include <ctype.h>
#include <string.h>
#include <zlib.h>

#define BATCH_SIZE (192 * KIB)
#define FILES_MAX 10000
/* An answer that has grown to the first size waits until its tenant's budget has room for the second. */
#define LARGE_ANSWER MIB
#define ANSWER_MAX (16 * MIB)
#define METADATA_HEADER "X-Metadata-"

struct upload {
    enum { RAW, GZIP, MULTIPART } encoding;
    struct multipart parser;
    z_stream inflater;
    bool inflated;             /* the gzip stream is at its end */
    struct evbuffer *in, *out; /* the body as it came, and a file's bytes */
    bool whole;                /* all of the body has come */
    bool waiting;              /* for the native upload to open, have room, or answer */
    bool closing;              /* it has had its last byte */
    struct call *file;         /* the native upload, while it takes bytes */
    json_t *path, *written;
    size_t written_size;
    char *metadata; /* of each file, as JSON */
};

static void pump(struct call *call);

static void clear(struct call *call)
{
    struct upload *upload = CALL_CONTEXT(call, struct upload);
    inflateEnd(&upload->inflater);
    evbuffer_free(upload->in);
    evbuffer_free(upload->out);
    json_decref(upload->path);
    json_decref(upload->written);
    free(upload->metadata);
}

static void on_room(struct call *call, struct call *file)
{
    struct upload *upload = CALL_CONTEXT(call, struct upload);
    /* The native upload goes on reporting room after its last byte, which must not reopen it. */
    if (upload->closing)
        return;
    upload->file = file;
    upload->waiting = false;
    pump(call);
}

static void read_next_part(struct call *call)
{
    struct upload *upload = CALL_CONTEXT(call, struct upload);
    upload->waiting = upload->closing = false;
    pump(call);
}

static void on_written(struct call *call, const struct error *err, json_t *file)
{
    struct upload *upload = CALL_CONTEXT(call, struct upload);
    const char *path = json_str(file, "path"), *slash = strrchr(path, '/');
    upload->file = NULL;
    if (e2b_failed(call, err))
        return;
    json_t *entry = json_pack("{s:s,s:s,s:s,s:O*}", "name", slash ? slash + 1 : path, "path", path, "type",
                              "file", "metadata", json_get(file, "metadata"));
    upload->written_size += json_weight(entry);
    json_array_append_new(upload->written, entry);
    if (upload->encoding != MULTIPART)
        call_reply(call, 200, upload->written);
    else if (upload->written_size > LARGE_ANSWER && !call->claim.held)
        call_reserve(call, ANSWER_MAX, read_next_part);
    else
        read_next_part(call);
}

static void open_file(struct call *call, const json_t *path)
{
    struct upload *upload = CALL_CONTEXT(call, struct upload);
    upload->waiting = true;
    if (!json_string_length(path))
        call_refuse(call, "invalid_request", "Name the file with ?path=, or with its part's filename.");
    else if (json_flag(call->params, "is_signed") && upload->path && json_array_size(upload->written))
        call_refuse(call, "forbidden", "This URL was signed for one path. Send one file.");
    else if (json_array_size(upload->written) == FILES_MAX || upload->written_size > ANSWER_MAX)
        call_refuse(call, "too_large",
                    "One request takes at most 10,000 files, with 16 MiB of paths and metadata. Only the "
                    "first %zu were written.",
                    json_array_size(upload->written));
    else
        call_sub(
            call, "file_upload",
            e2b_params(call, json_pack("{s:o,s:s}", "path", e2b_path(path), "metadata", upload->metadata)),
            NULL, NULL, &(struct call_sink){.on_reply = on_written, .on_room = on_room});
}

/* Passes on what has been decoded. Only `last` completes the file, so an upload that breaks off writes none.
 */
static void send_bytes(struct upload *upload, bool last)
{
    if (!upload->file) {
        evbuffer_drain(upload->out, SIZE_MAX);
        return;
    }
    if (evbuffer_get_length(upload->out))
        upload->waiting = !helper_send(upload->file, upload->out);
    if (last) {
        upload->waiting = upload->closing = true;
        helper_send_end(TAKE(upload->file));
    }
}

/* Each of these takes one step, and returns whether another may follow without more input. */
static bool step_raw(struct upload *upload)
{
    buffer_move(upload->out, upload->in);
    send_bytes(upload, upload->whole);
    return false;
}

static bool step_gzip(struct call *call, struct upload *upload)
{
    static unsigned char block[BATCH_SIZE];
    z_stream *z = &upload->inflater;
    size_t size = evbuffer_get_length(upload->in);
    if (upload->inflated && size)
        inflateReset(z); /* another member follows */
    z->next_in = evbuffer_pullup(upload->in, -1);
    z->avail_in = size;
    z->next_out = block;
    z->avail_out = sizeof block;
    int status = inflate(z, Z_NO_FLUSH);
    upload->inflated = status == Z_STREAM_END;
    evbuffer_drain(upload->in, size - z->avail_in);
    evbuffer_add(upload->out, block, sizeof block - z->avail_out);
    bool more = z->avail_in || (!z->avail_out && !upload->inflated), last = upload->whole && !more;
    if ((status < 0 && status != Z_BUF_ERROR) || status == Z_NEED_DICT || (last && !upload->inflated))
        call_refuse(call, "invalid_request", "The body is not a whole gzip stream.");
    else
        send_bytes(upload, last);
    return more;
}

static bool step_multipart(struct call *call, struct upload *upload)
{
    struct error err;
    enum multipart_step step = multipart_next(&upload->parser, upload->in, upload->out, &err);
    if (step == MULTIPART_BAD) {
        call_fail(call, &err);
    } else if (step == MULTIPART_MORE && upload->whole) {
        call_refuse(call, "invalid_request", "The multipart body ends before its last boundary.");
    } else if (step == MULTIPART_PART && upload->parser.is_file) {
        json_auto_t *named = json_string_nocheck(upload->parser.filename);
        open_file(call, upload->path && !json_array_size(upload->written) ? upload->path : named);
    } else if (step == MULTIPART_END) {
        evbuffer_drain(upload->in, SIZE_MAX);
        if (upload->whole)
            call_reply(call, 200, upload->written);
    } else {
        send_bytes(upload, step == MULTIPART_PART_END);
    }
    return step == MULTIPART_PART || step == MULTIPART_PART_END;
}

static void pump(struct call *call)
{
    struct upload *upload = CALL_CONTEXT(call, struct upload);
    for (bool more = true; more && !upload->waiting && !call_is_over(call);) {
        if (upload->encoding == MULTIPART)
            more = step_multipart(call, upload);
        else
            more = upload->encoding == GZIP ? step_gzip(call, upload) : step_raw(upload);
    }
    if (call->http && !upload->waiting)
        http_read_more(call->http);
}

static bool on_data(void *arg, const void *data, size_t size)
{
    struct call *call = arg;
    struct upload *upload = CALL_CONTEXT(call, struct upload);
    upload->whole = !size;
    evbuffer_add(upload->in, data, size);
    if (upload->whole || evbuffer_get_length(upload->in) >= BATCH_SIZE)
        pump(call);
    return evbuffer_get_length(upload->in) < BATCH_SIZE;
}

static int choose_encoding(struct upload *upload, const struct http_request *http, struct error *err)
{
    const char *type = http_header(http, "Content-Type"), *coding = http_header(http, "Content-Encoding");
    bool coded = coding && strcasecmp(coding, "identity") != 0;
    bool multipart = type && !strncasecmp(type, "multipart/", 10);
    if (coded && (multipart || strcasecmp(coding, "gzip") != 0))
        return fail(err, "unsupported_type", "Only gzip is taken, and only on application/octet-stream.");
    if (multipart) {
        upload->encoding = MULTIPART;
        return multipart_begin(&upload->parser, type, err);
    }
    upload->encoding = coded ? GZIP : RAW;
    return coded && inflateInit2(&upload->inflater, 16 + MAX_WBITS) != Z_OK
               ? fail(err, "internal", "zlib did not start")
               : 0;
}

static void add_metadata(void *metadata, const char *header, const char *value)
{
    if (strncasecmp(header, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
        return;
    AUTO_FREE char *name = xstrdup(header + strlen(METADATA_HEADER));
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    json_object_set_new(metadata, name, json_from_bytes(value, strlen(value)));
}

void e2b_upload(struct call *call)
{
    struct upload *upload = CALL_CONTEXT_NEW(call, struct upload, clear);
    json_auto_t *query = e2b_query(call);
    struct error err;
    upload->in = must(evbuffer_new());
    upload->out = must(evbuffer_new());
    upload->written = json_array();
    json_auto_t *metadata = json_object();
    http_each_header(call->http, add_metadata, metadata);
    upload->metadata = json_print(metadata);
    upload->path = json_take(query, "path");
    json_object_set(call->params, "user", json_get(query, "username"));
    if (choose_encoding(upload, call->http, &err)) {
        call_fail(call, &err);
        return;
    }
    if (upload->encoding != MULTIPART)
        open_file(call, upload->path);
    http_read_stream(call->http, on_data);
}
