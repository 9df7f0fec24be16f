/* File operations that send the helper no bytes, and answer with JSON or events. */
#include "server/api/files/files.h"
#include "server/api/files/helper.h"

#include <string.h>

/* These are above the helper's own limits, at which it truncates its result. Only a misbehaving helper
 * reaches them. */
#define ITEMS_MAX 10000
#define ITEMS_SIZE_MAX (6 * MIB)
#define CONTENT_SIZE_MAX (8 * MIB)

#define EXCLUDE_SIZE_MAX (256 * KIB)

static const struct shape found[] = {
    {"truncated", JSON_TRUE, SHAPE_REQUIRED},
    {"unreadable", JSON_INTEGER, SHAPE_REQUIRED},
    {0},
};

static const struct shape name[] = {
    {"path", JSON_STRING, SHAPE_REQUIRED},
    {"path_base64", JSON_STRING, SHAPE_OPTIONAL},
    {"kind", JSON_STRING, SHAPE_REQUIRED},
    {0},
};

static const struct shape match[] = {
    {"path", JSON_STRING, SHAPE_REQUIRED},
    {"path_base64", JSON_STRING, SHAPE_OPTIONAL},
    {"line", JSON_INTEGER, SHAPE_REQUIRED},
    {"text", JSON_STRING, SHAPE_REQUIRED},
    {0},
};

static const struct shape page[] = {
    {"encoding", JSON_STRING, SHAPE_REQUIRED},
    {"file_encoding", JSON_STRING, SHAPE_OPTIONAL},
    {"malformed", JSON_TRUE, SHAPE_OPTIONAL},
    {"total_lines", JSON_INTEGER, SHAPE_REQUIRED},
    {"next_offset", JSON_INTEGER, SHAPE_NULLABLE},
    {"truncated", JSON_TRUE, SHAPE_REQUIRED},
    {0},
};

static const struct shape change[] = {
    {"type", JSON_STRING, SHAPE_REQUIRED},
    {"entry", JSON_OBJECT, SHAPE_OPTIONAL},
    {"path", JSON_STRING, SHAPE_REQUIRED},
    {"path_base64", JSON_STRING, SHAPE_OPTIONAL},
    {0},
};

void files_stat(struct call *call)
{
    static const struct helper_script script = {"stat", .end = shape_entry, .on_end = helper_reply};
    helper_start(call, &script);
}

void files_mkdir(struct call *call)
{
    static const struct helper_script script = {"mkdir", .end = shape_entry, .on_end = helper_reply};
    helper_start(call, &script);
}

void files_move(struct call *call)
{
    static const struct helper_script script = {"move", .end = shape_entry, .on_end = helper_reply};
    helper_start(call, &script);
}

static void reply_deleted(struct call *call, json_t *body)
{
    once_reply(&CALL_CONTEXT(call, struct helper)->once, call, 204, NULL);
}

void files_delete(struct call *call)
{
    static const struct helper_script script = {"delete", .on_end = reply_deleted};
    helper_start(call, &script);
}

static void collect(struct call *call, json_t *item)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    if (json_array_size(helper->items) == ITEMS_MAX || helper->items_size > ITEMS_SIZE_MAX)
        helper_reject(call);
    else
        json_array_append(helper->items, item);
}

static void reply_items(struct call *call, json_t *body)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    json_auto_t *answer = json_pack("{s:O}", "items", helper->items);
    json_object_update(answer, body);
    call_reply(call, 200, answer);
}

void files_list(struct call *call)
{
    static const struct helper_script script = {"list",       .only_reads = true, .item = shape_entry,
                                                .end = found, .on_item = collect, .on_end = reply_items};
    helper_start(call, &script);
}

/* The worker parses a request on its loop, and only this member of one can be large. */
static bool excludes_too_much(const json_t *request)
{
    const json_t *exclude = json_get(request, "exclude");
    if (!exclude || json_weight(exclude) > 2 * EXCLUDE_SIZE_MAX)
        return exclude;
    AUTO_FREE char *text = json_print(exclude);
    return strlen(text) > EXCLUDE_SIZE_MAX;
}

static void start_search(struct call *call, const struct helper_script *script)
{
    if (excludes_too_much(call->body))
        call_refuse(call, "too_large",
                    "\"exclude\" is larger than 256 KiB as JSON. Give fewer, wider globs.");
    else
        helper_start(call, script);
}

void files_glob(struct call *call)
{
    static const struct helper_script script = {"glob",       .only_reads = true, .item = name,
                                                .end = found, .on_item = collect, .on_end = reply_items};
    start_search(call, &script);
}

void files_grep(struct call *call)
{
    static const struct helper_script script = {"grep",       .only_reads = true, .item = match,
                                                .end = found, .on_item = collect, .on_end = reply_items};
    start_search(call, &script);
}

static struct evbuffer *keep_content(struct call *call, uint64_t size)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    return helper->received <= CONTENT_SIZE_MAX ? helper->bytes : NULL;
}

static void reply_page(struct call *call, json_t *body)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    size_t size = evbuffer_get_length(helper->bytes);
    const void *bytes = size ? (const void *)evbuffer_pullup(helper->bytes, -1) : "";
    bool binary = json_is(body, "encoding", "base64");
    json_object_set_new(body, "encoding", json_string(binary ? "base64" : "utf-8"));
    json_object_set_new(body, "content", binary ? json_base64(bytes, size) : json_from_bytes(bytes, size));
    call_reply(call, 200, body);
}

void files_read(struct call *call)
{
    static const struct helper_script script = {"read", .only_reads = true, .end = page,
                                                .on_bytes = keep_content, .on_end = reply_page};
    helper_start(call, &script);
}

static void send_ready(struct call *call, json_t *body)
{
    helper_allow_silence(call, true);
    call_event(call, NULL, "ready", json_object());
}

static void send_change(struct call *call, json_t *item)
{
    static const char *const types[] = {"create", "write", "remove", "rename", "chmod"};
    json_auto_t *entry = json_take(item, "entry");
    if (entry && json_object_set_new(item, "entry", shape_copy(shape_entry, entry))) {
        helper_reject(call);
        return;
    }
    if (call->parent && json_is(item, "type", "mark")) {
        call_event(call, NULL, "mark", json_object());
        return;
    }
    for (size_t i = 0; i < COUNT(types); i++) {
        if (json_is(item, "type", types[i])) {
            json_object_del(item, "type");
            call_event(call, NULL, types[i], json_incref(item));
            return;
        }
    }
    helper_reject(call);
}

static void end_changes(struct call *call, json_t *body)
{
    call_event(call, NULL, "gone", json_object());
    call_end(call);
}

void files_watch(struct call *call)
{
    static const struct helper_script script = {"watch", .item = change, .on_begin = send_ready,
                                                .on_item = send_change, .on_end = end_changes};
    helper_start(call, &script);
}

void files_watch_mark(struct call *call)
{
    struct helper *helper = CALL_CONTEXT(call, struct helper);
    evbuffer_add(helper->bytes, "", 1);
    helper_send(call, helper->bytes);
}
