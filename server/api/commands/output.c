#include "server/api/commands/output.h"

#include "server/api/commands/follower.h"
#include "server/api/commands/record.h"
#include "server/api/commands/results.h"
#include "server/base/large_json.h"
#include "server/call/call_offload.h"
#include "server/call/call_query.h"

#include <string.h>

#define SUB_CALL_MAX (32 * MIB)

static const char *const streams[] = {"stdout", "stderr"};

static json_t *encode(const struct follower *follower, const void *bytes, size_t size)
{
    return follower->base64 ? json_base64(bytes, size) : json_from_bytes(bytes, size);
}

/* How many bytes at the end cannot be encoded until the next page comes: part of a UTF-8 character, or of a
 * base64 group. */
static size_t unfinished(const struct follower *follower, const unsigned char *bytes, size_t size)
{
    if (follower->base64)
        return size % 3;
    for (size_t back = 1; back <= 3 && back <= size; back++)
        if ((bytes[size - back] & 0xC0) != 0x80)
            return bytes[size - back] >= 0xC0 ? back : 0;
    return 0;
}

static void write_page(struct follower *follower, struct evbuffer *out, const struct result *page, bool last)
{
    evbuffer_add(follower->carry, page->data, page->size);
    size_t size = evbuffer_get_length(follower->carry);
    const unsigned char *bytes = evbuffer_pullup(follower->carry, -1);
    size -= last ? 0 : unfinished(follower, bytes, size);
    json_auto_t *string = encode(follower, bytes, size);
    AUTO_FREE char *text = json_print(string);
    evbuffer_add(out, text + 1, strlen(text) - 2); /* without its quotes */
    evbuffer_drain(follower->carry, size);
}

static void on_parsed(void *arg, const struct large_json_parsed *record)
{
    if (record->value)
        call_reply(arg, 200, record->value);
    else
        call_refuse(arg, "internal", "a command's record did not survive being printed");
    call_release(arg);
}

/* `output_pruned` comes last, from the last page, since the output can be pruned while it is being read. */
static void finish(struct call *call, struct evbuffer *out, const json_t *record)
{
    evbuffer_add_printf(out, "\",\"output_pruned\":%s}",
                        json_flag(record, "output_pruned") ? "true" : "false");
    if (call->stream) {
        call_end(call);
        return;
    }
    call_hold(call);
    large_json_parse(call->tenant_id, out, JSON_ALLOW_NUL, SIZE_MAX, on_parsed, call);
}

static void query_page(struct call *call);

static void on_page(struct call *call, const struct result *result)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    struct evbuffer *out = follower->whole ? follower->whole : call->stream;
    struct record_page page;
    struct error err;
    if (call_is_over(call))
        return;
    if (record_parse_page(result, &page, &err)) {
        call_fail(call, &err);
        return;
    }
    follower->after = page.done ? 0 : page.reached;
    /* For a client that keeps up, the database reads the next page while this one is written. */
    bool reads_ahead = !page.done && call->stream && !call_backlog(call);
    if (reads_ahead)
        query_page(call);
    if (call_is_over(call))
        return;
    write_page(follower, out, result, page.done);
    if (page.done && follower->stream == streams[1]) {
        finish(call, out, result->body);
        return;
    }
    if (page.done)
        evbuffer_add_printf(out, "\",\"%s\":\"", follower->stream = streams[1]);
    call_flush(call);
    if (reads_ahead)
        return;
    if (follower->whole && evbuffer_get_length(out) > SUB_CALL_MAX)
        call_refuse(call, "too_large", "The output is too large to give here. Read the command's events.");
    else if (call->stream && call_backlog(call))
        call->on_drain = query_page;
    else
        query_page(call);
}

static void query_stream(struct call *call, const char *stream, call_query_step *next)
{
    const struct follower *follower = CALL_CONTEXT(call, struct follower);
    call_query_as(call, "command_events",
                  json_pack("{s:s,s:I,s:I,s:s}", "id", follower->id, "after", follower->after, "until",
                            follower->until, "stream", stream),
                  next);
}

static void query_page(struct call *call)
{
    call->on_drain = NULL;
    query_stream(call, CALL_CONTEXT(call, struct follower)->stream, on_page);
}

/* The record is written by hand around its two strings, so that neither is ever whole in memory. */
static void begin_pages(struct call *call)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    struct evbuffer *out = call->parent ? (follower->whole = must(evbuffer_new()))
                                        : call_stream(call, 200, "application/json", HTTP_UNKNOWN_SIZE);
    if (!out)
        return;
    follower->carry = must(evbuffer_new());
    follower->after = 0;
    json_auto_t *start = json_copy(follower->record);
    json_object_del(start, "output_pruned");
    AUTO_FREE char *text = json_print(start);
    AUTO_FREE char *results = TAKE(follower->results_text);
    evbuffer_add_printf(out, "%.*s,", (int)strlen(text) - 1, text);
    if (results) {
        evbuffer_add(out, results + 1, strlen(results) - 2); /* without its braces */
        evbuffer_add(out, ",", 1);
    }
    evbuffer_add_printf(out, "\"%s\":\"", follower->stream = streams[0]);
    if (call->parent)
        call_reserve(call, SUB_CALL_MAX, query_page);
    else
        query_page(call);
}

static int print_results(void *context, struct error *err)
{
    struct follower *follower = context;
    struct evbuffer *text = TAKE(follower->results);
    json_auto_t *members = results_for_record((char *)evbuffer_pullup(text, -1), evbuffer_get_length(text));
    follower->results_text = json_print(members);
    evbuffer_free(text);
    return 0;
}

static void query_results(struct call *call);

static void on_results(struct call *call, const struct result *result)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    struct record_page page;
    struct error err;
    if (call_is_over(call))
        return;
    if (record_parse_page(result, &page, &err)) {
        call_fail(call, &err);
        return;
    }
    bool is_first = !follower->results_seen;
    evbuffer_add(follower->results, result->data, result->size);
    follower->results_seen += result->size;
    follower->after = page.reached;
    if (page.done || follower->results_seen > RESULTS_TEXT_MAX)
        call_offload(call, OFFLOAD_COMPUTE, print_results, begin_pages);
    else if (is_first && result->size)
        call_reserve(call, 2 * RESULTS_TEXT_MAX, query_results);
    else
        query_results(call);
}

static void query_results(struct call *call)
{
    query_stream(call, "result", on_results);
}

/* A cell's results are read first, since they are checked whole. */
static void reply_in_pages(struct call *call, const json_t *record, json_int_t until)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    json_auto_t *earlier = follower->record;
    follower->record = json_incref((json_t *)record);
    follower->after = 0;
    follower->until = until;
    if (json_get(record, "context")) {
        follower->results = must(evbuffer_new());
        query_results(call);
    } else {
        begin_pages(call);
    }
}

static json_t *small_results(const json_t *output)
{
    size_t size;
    AUTO_FREE char *text = json_unbase64(json_get(output, "result"), &size);
    return output ? results_for_record(text, text ? size : 0)
                  : json_pack("{s:n,s:n,s:n}", "results", "main_result", "exception");
}

/* Without `output`, both streams are null. */
static int reply_whole(struct call *call, const json_t *record, const json_t *output, struct error *err)
{
    const struct follower *follower = CALL_CONTEXT(call, struct follower);
    json_auto_t *whole = json_copy((json_t *)record);
    for (size_t i = 0; i < COUNT(streams); i++) {
        size_t size;
        AUTO_FREE void *bytes = json_unbase64(json_get(output, streams[i]), &size);
        if (output && !bytes)
            return fail(err, "internal", "a command's output has no \"%s\" in base64", streams[i]);
        json_object_set_new(whole, streams[i], bytes ? encode(follower, bytes, size) : json_null());
    }
    if (json_get(record, "context"))
        json_object_update_new(whole, small_results(output));
    call_reply(call, 200, whole);
    return 0;
}

void output_reply(struct call *call, const json_t *record, const json_t *output)
{
    json_int_t last_event = -1; /* given in place of output that is too large to come with the record */
    struct error err;
    if ((output && json_parse(output, "a command's output", &err, "{s?I}", "last_event", &last_event)) ||
        (last_event < 0 && reply_whole(call, record, output, &err)))
        call_fail(call, &err);
    else if (last_event >= 0)
        reply_in_pages(call, record, last_event);
}
