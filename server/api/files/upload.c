/* File operations that send the helper bytes: uploads of a file or an archive, and edits. */
#include "server/api/files/files.h"
#include "server/api/files/helper.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_SIZE (192 * KIB)
#define METADATA_NAME_MAX 246
#define METADATA_COUNT_MAX 32
#define METADATA_SIZE_MAX 3000

static const struct shape unpacked[] = {
    {"entries", JSON_INTEGER, SHAPE_REQUIRED},
    {"skipped", JSON_INTEGER, SHAPE_REQUIRED},
    {0},
};

static const struct shape edited[] = {{"occurrences", JSON_INTEGER, SHAPE_REQUIRED}, {0}};

/* Returns whether an upload of this size is over its link's limit, and so has been refused. */
static bool refuse_over_limit(struct call *call, uint64_t size)
{
    json_int_t most = json_int(call->params, "max_bytes");
    if (!json_get(call->params, "max_bytes") || size == HTTP_UNKNOWN_SIZE || size <= (uint64_t)most)
        return false;
    call_refuse(call, "too_large", "This link takes at most %lld bytes. Send a smaller file.", most);
    return true;
}

/* The end frame follows only a whole body, so the helper drops an upload that broke. */
static bool on_data(void *arg, const void *data, size_t size)
{
    struct call *call = arg;
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (refuse_over_limit(call, helper->sent += size))
        return true;
    if (helper->once.order && helper->script->streams)
        once_add_content(&helper->once, data, size);
    evbuffer_add(helper->bytes, data, size);
    if (size && evbuffer_get_length(helper->bytes) < BATCH_SIZE)
        return true;
    bool room = helper_send(call, helper->bytes);
    if (!size)
        helper_send_end(call);
    return room;
}

static void send_body(struct call *call, json_t *body)
{
    if (call->http) {
        helper_allow_silence(call, true);
        http_read_stream(call->http, on_data);
        return;
    }
    if (call->parent && call->sink.on_room) {
        helper_allow_silence(call, true);
        call->sink.on_room(call->parent, call);
        return;
    }
    if (call->data)
        helper_send(call, call->data);
    helper_send_end(call);
}

/* Gives NULL unless the text is an object of strings that is small enough to store as a file's extended
 * attributes. */
static json_t *parse_metadata(const char *text)
{
    const char *name;
    json_t *value;
    json_auto_t *metadata = json_loads(text, 0, NULL);
    size_t size = 0;
    json_object_foreach (metadata, name, value) {
        if (!*name || strlen(name) > METADATA_NAME_MAX)
            return NULL;
        size += strlen(name) + json_string_length(value);
    }
    return shape_is_texts(metadata) && json_object_size(metadata) <= METADATA_COUNT_MAX &&
                   size <= METADATA_SIZE_MAX
               ? TAKE(metadata)
               : NULL;
}

void files_upload(struct call *call)
{
    static const struct helper_script script = {"upload", .streams = true, .end = shape_entry,
                                                .on_begin = send_body, .on_end = helper_reply};
    const json_t *given = json_get(call->params, "path");
    const char *mode = json_text(call->params, "mode"), *path = json_string_value(given);
    if (json_string_length(given) > 1 && path[json_string_length(given) - 1] == '/') {
        call_refuse(call, "is_directory",
                    "The path %.400s ends with a slash, so it names a folder. Add the file's name.", path);
        return;
    }
    if (call->http && refuse_over_limit(call, http_body_size(call->http)))
        return;
    const char *text = json_text(call->params, "metadata");
    json_auto_t *metadata = text ? parse_metadata(text) : NULL;
    if (text && !metadata) {
        call_refuse(call, "invalid_request",
                    "\"metadata\" must be a JSON object of at most 32 strings, with names of 1 to 246 bytes, "
                    "and 3,000 bytes in all.");
        return;
    }
    json_t *request = helper_start(call, &script);
    json_object_set(request, "metadata", metadata);
    if (mode)
        json_object_set_new(request, "mode", json_integer(strtol(mode + strspn(mode, "0o"), NULL, 8)));
}

void files_archive_upload(struct call *call)
{
    static const struct helper_script script = {"archive_put", .streams = true, .end = unpacked,
                                                .on_begin = send_body, .on_end = helper_reply};
    helper_start(call, &script);
}

static void send_strings(struct call *call, json_t *body)
{
    on_data(call, "", 0);
}

void files_edit(struct call *call)
{
    static const struct helper_script script = {"edit", .end = edited, .on_begin = send_strings,
                                                .on_end = helper_reply};
    json_t *request = helper_start(call, &script);
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    /* They travel as bytes, because they may be far larger than a request. */
    json_auto_t *old = json_take(request, "old");
    json_auto_t *new = json_take(request, "new");
    json_object_set_new(request, "old_size", json_integer((json_int_t)json_string_length(old)));
    evbuffer_add(helper->bytes, json_string_value(old), json_string_length(old));
    evbuffer_add(helper->bytes, json_string_value(new), json_string_length(new));
}
