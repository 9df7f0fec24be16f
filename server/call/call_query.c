/* A call's way to the database: api.call. */
#include "server/call/call.h"

#include "server/call/key_cache.h"
#include "server/workers/description_cache.h"

#include <string.h>

struct pending {
    struct call *call;
    call_query_step *next;
    bool only_checks;
    json_t *kept; /* see admissions.h */
};

static void on_done(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct pending *pending = arg;
    json_auto_t *kept = pending->kept;
    struct call *call = pending->call;
    if (!err) {
        description_cache_complete(call, kept, result->more);
        pending->next(call, result);
    } else if (!pending->only_checks || strcmp(err->code, "database_unavailable") != 0) {
        /* A database restart does not break a transfer that was already allowed. */
        key_cache_learn(call, err);
        call_fail_with(call, err, result->body);
    }
    call_release(call);
}

/* Only a call's first query may act. Takes `request`, which holds the parameters. */
static void send_request(const struct route *route, bool acts, json_t *request, struct evbuffer *data,
                         struct pending pending)
{
    struct call *call = pending.call;
    json_object_set_new(request, "route", route_describe(route, acts));
    json_object_set_new(request, "resource", route_resource(route, json_get(request, "params")));
    json_object_set_new(request, "key_hash", json_string(call->key_hash));
    json_object_set_new(request, "request_id", json_string(call->request_id));
    /* One HTTP request takes one of the tenant's requests a second, however many queries and sub-calls it
     * has. */
    struct call *payer = call->parent ? call->parent : call;
    if (payer->paid || call->paid)
        json_object_set_new(request, "paid", json_true());
    call->queried = call->paid = payer->paid = true;
    call_hold(call);
    database_call(*call->tenant_id ? call->tenant_id : "operator", "call", request,
                  data ? evbuffer_pullup(data, -1) : NULL, data ? evbuffer_get_length(data) : 0, on_done,
                  memcpy(xcalloc(sizeof pending), &pending, sizeof pending));
}

void call_query(struct call *call, call_query_step *next)
{
    /* Paths, patterns and contents are between the client and its sandbox. */
    bool for_sandbox = call->route->function && (!strcmp(call->route->function, "sandbox_use") ||
                                                 !strcmp(call->route->function, "command_control"));
    json_t *kept = description_cache_find(call);
    json_t *request =
        json_pack("{s:O,s:O*,s:O*,s:O*}", "params", call->params, "body", for_sandbox ? NULL : call->body,
                  "idempotency", call->queried ? NULL : call->idempotency, "stamp", json_get(kept, "stamp"));
    send_request(call->route, !call->queried, request,
                 !for_sandbox && call->route->flags & ROUTE_RAW ? call->data : NULL,
                 (struct pending){call, next, false, kept});
}

void call_query_as(struct call *call, const char *operation, json_t *params, call_query_step *next)
{
    static const char *const claims[] = {"paddock_owner", "paddock_thread"};
    for (size_t i = 0; i < COUNT(claims); i++)
        if (json_get(call->params, claims[i]))
            json_object_set(params, claims[i], json_get(call->params, claims[i]));
    send_request(route_named(operation), false, json_pack("{s:o}", "params", params), NULL,
                 (struct pending){call, next, false, NULL});
}

void call_recheck(struct call *call, call_query_step *next)
{
    send_request(call->route, false, json_pack("{s:O,s:b}", "params", call->params, "check_only", true), NULL,
                 (struct pending){call, next, true, NULL});
}
