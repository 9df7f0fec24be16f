#include "server/api/scopes.h"

#include "paddock/base/variables.h"
#include "server/api/secrets.h"
#include "server/call/call_query.h"
#include "server/call/wait.h"
#include "server/workers/admission_query.h"
#include "server/workers/policy_wait.h"
#include "server/workers/worker_call.h"

#define STOP_SECONDS 30

struct stop {
    json_int_t generation; /* of the sandbox that must end */
    bool may_sleep;        /* or else fall asleep */
};

struct lease {
    json_t *record; /* the answer, once the sandbox has started */
};

static bool sets_request_rules(const struct call *call)
{
    return json_get(json_get(call->body, "network"), "requests");
}

static void reply_scope(struct call *call, const struct result *result)
{
    json_int_t revision;
    struct error err;
    if (json_parse(result->body, "the scope's record", &err, "{s:I}", "revision", &revision)) {
        call_fail(call, &err);
        return;
    }
    AUTO_FREE char *tag = xprintf("\"%lld\"", revision);
    call_header(call, "ETag", tag);
    if (json_get(call->params, "scope") &&
        (json_get(call->body, "secrets") || json_get(call->body, "headers") || sets_request_rules(call)))
        policy_wait(
            call, result,
            json_pack("{s:s,s:s}", "tenant_id", call->tenant_id, "scope_id", json_str(result->body, "id")));
    else
        call_reply_result(call, result);
}

void scopes_write(struct call *call)
{
    struct error err;
    variables_seal(call->tenant_id, json_get(call->body, "env"));
    if (secrets_seal_headers(call->tenant_id, json_get(call->body, "headers"), &err))
        call_fail(call, &err);
    else
        call_query(call, reply_scope);
}

static void reply_tenant(struct call *call, const struct result *result)
{
    if (sets_request_rules(call))
        policy_wait(call, result, json_pack("{s:s}", "tenant_id", json_str(result->body, "id")));
    else
        call_reply_result(call, result);
}

void scopes_write_defaults(struct call *call)
{
    variables_seal(call->tenant_id, json_get(json_get(call->body, "defaults"), "env"));
    call_query(call, reply_tenant);
}

static void on_printed_page(struct call *call, const struct result *result)
{
    call_reply_printed(call, result->status, result->data, result->size);
}

void scopes_list(struct call *call)
{
    if (call->http)
        json_object_set_new(call->params, "printed", json_true());
    call_query(call, call->http ? on_printed_page : call_reply_result);
}

void scopes_get(struct call *call)
{
    call_query(call, reply_scope);
}

static void look_for_stop(struct call *call, json_t *news);

/* The last generation of the scope's sandbox that has ended; 0 if it has no sandbox. */
static int parse_stopped(const struct result *result, json_int_t *generation, struct error *err)
{
    static const char what[] = "the state of the scope's sandbox";
    json_t *value;
    *generation = 0;
    if (json_parse(result->more, what, err, "{s:o}", "stopped_generation", &value))
        return -1;
    return json_is_null(value) ? 0 : json_parse(value, what, err, "I", generation);
}

static bool is_done_pausing(const json_t *scope)
{
    return json_flag(json_get(scope, "sandbox"), "asleep") || !json_flag(scope, "paused");
}

static void on_looked(struct call *call, const struct result *result)
{
    const struct stop *stop = CALL_CONTEXT(call, struct stop);
    json_int_t stopped;
    struct error err;
    if (parse_stopped(result, &stopped, &err))
        call_fail(call, &err);
    else if (stopped >= stop->generation || (stop->may_sleep && is_done_pausing(result->body)))
        reply_scope(call, result);
    else if (wait_left(call, STOP_SECONDS) > 0)
        wait_for(call, wait_left(call, STOP_SECONDS), look_for_stop);
    else
        call_refuse(call, "worker_unavailable",
                    "The scope's worker has not answered. It will %s the sandbox when it is back.",
                    stop->may_sleep ? "freeze" : "stop");
}

static void look_for_stop(struct call *call, json_t *news)
{
    call_query_as(call, "scope_get", json_pack("{s:O}", "scope", json_get(call->params, "scope")), on_looked);
}

static void on_stop_ordered(struct call *call, const struct result *result)
{
    struct stop *stop = CALL_CONTEXT_NEW(call, struct stop, NULL);
    const char *scope_id;
    struct error err;
    if (json_parse(result->more, "the order to stop", &err, "{s:I,s:s}", "generation", &stop->generation,
                   "scope_id", &scope_id)) {
        call_fail(call, &err);
        return;
    }
    stop->may_sleep = json_flag(call->body, "keep_processes");
    wait_listen(call, "scope", scope_id);
    look_for_stop(call, NULL);
}

void scopes_stop(struct call *call)
{
    call_query(call, on_stop_ordered);
}

static void on_started(struct call *call, const struct http_reply *reply)
{
    if (reply->body)
        call_reply(call, 200, CALL_CONTEXT(call, struct lease)->record);
    else
        call_fail(call, &reply->error);
}

static void clear_lease(struct call *call)
{
    struct lease *lease = CALL_CONTEXT(call, struct lease);
    json_decref(lease->record);
}

static void on_leased(struct call *call, const struct admission *admission, const struct result *result)
{
    struct lease *lease = CALL_CONTEXT_NEW(call, struct lease, clear_lease);
    lease->record = json_incref(result->body);
    worker_call(call, &admission->worker, "/start", json_pack("{s:O}", "sandbox", admission->sandbox), NULL,
                0, on_started);
}

void scopes_lease(struct call *call)
{
    static const struct admission_steps steps = {.on_admitted = on_leased};
    admission_query(call, call->body, &steps);
}
