#include "server/api/scopes.h"

#include "paddock/base/variables.h"
#include "server/call/wait.h"
#include "server/workers/worker_call.h"

#define STOP_SECONDS 30

static void reply_scope(struct call *call, const struct result *result)
{
    AUTO_FREE char *tag = xprintf("\"%lld\"", json_int(result->body, "revision"));
    call_header(call, "ETag", tag);
    call_reply_result(call, result);
}

void scopes_write(struct call *call)
{
    variables_seal(call->tenant_id, json_get(call->body, "env"));
    call_query(call, reply_scope);
}

void scopes_get(struct call *call)
{
    call_query(call, reply_scope);
}

static void look_for_stop(struct call *call, json_t *news);

static void on_looked(struct call *call, const struct result *result)
{
    if (json_int(result->more, "stopped_generation") >= *(json_int_t *)call->state)
        reply_scope(call, result);
    else if (wait_left(call, STOP_SECONDS) > 0)
        wait_for(call, wait_left(call, STOP_SECONDS), look_for_stop);
    else
        call_refuse(call, "worker_unavailable",
                    "The scope's worker has not answered. It will stop the sandbox when it is back.");
}

static void look_for_stop(struct call *call, json_t *news)
{
    call_query_as(call, "scope_get", json_pack("{s:O}", "scope", json_get(call->params, "scope")), on_looked);
}

static void on_stop_ordered(struct call *call, const struct result *result)
{
    *(json_int_t *)call_state(call, sizeof(json_int_t), NULL) = json_int(result->more, "generation");
    wait_listen(call, "scope", json_str(result->more, "scope_id"));
    look_for_stop(call, NULL);
}

void scopes_stop(struct call *call)
{
    call_query(call, on_stop_ordered);
}

static void on_started(struct call *call, const struct http_reply *reply)
{
    if (reply->body)
        call_reply(call, 200, call->body);
    else
        call_fail(call, &reply->error);
}

static void on_leased(struct call *call, const struct result *result)
{
    json_t *sandbox = worker_sandbox(call, result);
    if (!sandbox)
        return;
    json_decref(call->body);
    call->body = json_incref(result->body);
    worker_call(call, json_get(result->more, "worker"), "/start", json_pack("{s:O}", "sandbox", sandbox),
                NULL, 0, on_started);
}

void scopes_lease(struct call *call)
{
    call_query(call, on_leased);
}
