/* A command's stored output as plain bytes, read from the database a page at a time. */
#include "server/api/commands/commands.h"

#include "server/api/commands/record.h"
#include "server/call/call_query.h"

#include <string.h>

#define DROPPED "\n[paddock: the output passed its limit, and a part of it was dropped here]\n"
#define HELD "\n[paddock: the output passed its limit here; its end is added when the command ends]\n"

struct download {
    json_int_t after, until; /* events: the last that was read, and the last that there was at first */
    const char *mark;        /* what is written where the output passed its cap */
};

static int begin(struct call *call, const json_t *record, struct error *err)
{
    struct download *download = CALL_CONTEXT(call, struct download);
    const char *state, *last;
    int truncated;
    if (json_parse(record, "a command's record", err, "{s:s,s:s,s:b}", "state", &state, "last_event_id",
                   &last, "truncated", &truncated))
        return -1;
    download->until = strtoll(last, NULL, 10);
    download->mark = truncated || json_get(record, "service") ? DROPPED
                     : !strcmp(state, "running")              ? HELD
                                                              : "";
    /* A browser must not run a sandbox's output as a page of this origin. */
    call_header(call, "X-Content-Type-Options", "nosniff");
    call_stream(call, 200, "application/octet-stream", HTTP_UNKNOWN_SIZE);
    return 0;
}

static int write_page(struct call *call, const struct record_page *page, const struct result *result,
                      struct error *err)
{
    const char *mark = CALL_CONTEXT(call, struct download)->mark, *only = json_text(call->params, "only");
    size_t i, offset = 0;
    json_t *value;
    json_array_foreach (page->events, i, value) {
        struct record_event event;
        if (record_parse_event(value, result, &offset, &event, err))
            return -1;
        if (!strcmp(event.kind, "capped"))
            evbuffer_add(call->stream, mark, strlen(mark));
        else if (only ? !strcmp(event.kind, only)
                      : !strcmp(event.kind, "stdout") || !strcmp(event.kind, "stderr"))
            evbuffer_add(call->stream, event.data, event.size);
    }
    return 0;
}

static void query_page(struct call *call);

static void on_page(struct call *call, const struct result *result)
{
    struct record_page page;
    struct error err;
    if (call_is_over(call))
        return;
    /* If it is pruned midway, the answer is broken off, so that a part does not pass for the whole. */
    if (json_flag(result->body, "output_pruned")) {
        call_refuse(call, "not_found",
                    "The output was removed, for its age or to keep within the tenant's quota.");
        return;
    }
    if (record_parse_page(result, &page, &err) || (!call->stream && begin(call, result->body, &err)) ||
        (call->stream && write_page(call, &page, result, &err))) {
        call_fail(call, &err);
        return;
    }
    if (page.done || !call->stream) {
        call_end(call);
        return;
    }
    CALL_CONTEXT(call, struct download)->after = page.reached;
    call_flush(call);
    if (call_backlog(call))
        call->on_drain = query_page;
    else
        query_page(call);
}

static void query_page(struct call *call)
{
    const struct download *download = CALL_CONTEXT(call, struct download);
    call->on_drain = NULL;
    call_query_as(call, "command_events",
                  json_pack("{s:O,s:I,s:I}", "id", json_get(call->params, "id"), "after", download->after,
                            "until", download->until),
                  on_page);
}

void commands_output(struct call *call)
{
    CALL_CONTEXT_NEW(call, struct download, NULL);
    json_object_set_new(call->params, "after", json_integer(0));
    call_query(call, on_page);
}
