#include "server/api/polls.h"

#include "server/call/call_query.h"
#include "server/call/wait.h"

#include <string.h>

#define QUIET_STREAM_SECONDS 15 /* so that an expired key is noticed */

static int parse_items(const struct result *page, json_t **items, struct error *err)
{
    return json_parse(page->body, "a page of a list", err, "{s:[],s:o}", "items", "items", items);
}

static void query_approvals(struct call *call, json_t *news);

static void on_approvals(struct call *call, const struct result *result)
{
    const char *etag, *known = json_text(call->params, "if_none_match");
    json_t *items;
    struct error err;
    if (parse_items(result, &items, &err) ||
        json_parse(result->more, "the page of approvals", &err, "{s:s}", "etag", &etag)) {
        call_fail(call, &err);
        return;
    }
    AUTO_FREE char *tag = xprintf("\"%s\"", etag);
    bool unchanged = known && strstr(known, etag), empty = !json_array_size(items);
    /* To a client that showed what it has, a list that has become empty is a change. */
    if ((known ? unchanged : empty) && wait_left(call, 0) > 0) {
        wait_for(call, wait_left(call, 0), query_approvals);
        return;
    }
    call_header(call, "ETag", tag);
    call_reply(call, unchanged ? 304 : 200, unchanged ? NULL : result->body);
}

static void query_approvals(struct call *call, json_t *news)
{
    call_query(call, on_approvals);
}

void polls_approvals(struct call *call)
{
    wait_listen(call, "approvals", call->tenant_id);
    query_approvals(call, NULL);
}

static void query_events(struct call *call, json_t *news);

static void on_drain(struct call *call)
{
    call->on_drain = NULL;
    query_events(call, NULL);
}

static void on_events(struct call *call, const struct result *result)
{
    json_t *items, *item;
    int full;
    struct error err;
    size_t i;
    if (parse_items(result, &items, &err) ||
        json_parse(result->more, "the page of events", &err, "{s:b}", "full", &full)) {
        call_fail(call, &err);
        return;
    }
    double left = call->wants_events ? QUIET_STREAM_SECONDS : wait_left(call, 0);
    json_object_set(call->params, "after", json_get(result->body, "next"));
    if (call->wants_events) {
        call_events_begin(call);
        json_array_foreach (items, i, item)
            call_event(call, json_str(item, "id"), json_str(item, "type"), json_incref(item));
    } else if (json_array_size(items) || (left <= 0 && !full)) {
        call_reply_result(call, result);
        return;
    }
    if (call_backlog(call) > MIB)
        call->on_drain = on_drain;
    else
        wait_for(call, full ? 0 : left, query_events);
}

static void query_events(struct call *call, json_t *news)
{
    call_query(call, on_events);
}

void polls_events(struct call *call)
{
    if (*json_str(call->params, "last_event_id"))
        json_object_set(call->params, "after", json_get(call->params, "last_event_id"));
    wait_listen(call, "events", call->tenant_id);
    query_events(call, NULL);
}
