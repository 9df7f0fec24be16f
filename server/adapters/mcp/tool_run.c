#include "server/adapters/mcp/tool_run.h"

#include "paddock/base/loop.h"
#include "server/adapters/mcp/cancellation.h"

#include <string.h>

static LIST_HEAD(, tool_run) runs = LIST_HEAD_INITIALIZER(runs);

static void clear(struct call *call)
{
    struct tool_run *run = TOOL_RUN(call);
    LIST_REMOVE(run, link);
    cancellation_free(run->watch);
    timer_free(run->ending);
    json_decref(run->id);
    json_decref(run->arguments);
    json_decref(run->params);
    json_decref(run->command);
}

static void drop(void *call)
{
    call_charge(call, 0);
    call_drop(call);
}

static json_t *claims_of(const struct http_request *http)
{
    static const char *const headers[][2] = {{"Paddock-Owner", "paddock_owner"},
                                             {"Paddock-Thread", "paddock_thread"},
                                             {"Paddock-Lock-Operation", "paddock_lock_operation"}};
    json_t *params = json_object();
    for (size_t i = 0; i < COUNT(headers); i++) {
        const char *value = http_header(http, headers[i][0]);
        if (value)
            json_object_set_new(params, headers[i][1], json_from_bytes(value, strlen(value)));
    }
    return params;
}

struct call *tool_run_new(struct call *client, json_t *id, tool_run_done *done)
{
    struct call *call = call_new(NULL);
    struct tool_run *run = CALL_CONTEXT_NEW(call, struct tool_run, clear);
    *run = (struct tool_run){.params = claims_of(client->http),
                             .call = call,
                             .client = client,
                             .id = json_incref(id),
                             .done = done,
                             .ending = timer_new(drop, call)};
    call_inherit(call, client);
    LIST_INSERT_HEAD(&runs, run, link);
    return call;
}

void tool_run_end(struct call *call, json_t *result)
{
    struct tool_run *run = TOOL_RUN(call);
    json_auto_t *owned = result;
    run->ended = true;
    timer_set(run->ending, 0); /* not now, from inside a sub-call's step */
    if (run->client)
        run->done(TAKE(run->client), run->id, run->cancelled ? NULL : TAKE(owned));
}

static void cancel(struct call *call)
{
    struct tool_run *run = TOOL_RUN(call);
    if (run->ended)
        return;
    run->cancelled = true;
    if (run->undo)
        run->undo(call);
    else
        tool_run_end(call, NULL);
}

void tool_run_await_cancellation(struct call *call)
{
    struct tool_run *run = TOOL_RUN(call);
    run->outlives_client = true;
    run->watch = cancellation_watch(run->client, run->id, call, cancel);
}

void tool_run_leave(struct call *call)
{
    struct tool_run *run = TOOL_RUN(call);
    run->client = NULL;
    if (!run->outlives_client)
        cancel(call);
    else if (!run->undo) /* otherwise it stays, since a client may hang up first and notify afterwards */
        tool_run_end(call, NULL);
}

void tool_run_close_all(void)
{
    struct tool_run *run;
    LIST_FOREACH (run, &runs, link)
        if (!run->cancelled)
            tool_run_end(run->call, NULL);
}
