#include "server/call/call_query.h"

#include "server/call/key_cache.h"

#include <string.h>

struct pending {
    struct call *call;
    call_query_step *next; /* or, for call_query_with: */
    call_query_done *done;
    void *arg;
    bool may_go_unanswered, is_ahead;
};

static void on_done(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct pending *pending = arg;
    struct call *call = pending->call;
    bool survives_outage = pending->may_go_unanswered || call->route->flags & ROUTE_DURING_OUTAGE;
    if (err && !(survives_outage && error_status(err->code) == 503)) {
        key_cache_learn(call, err);
        call_fail_with(call, err, result->body);
    }
    if (pending->done)
        pending->done(pending->arg, err ? NULL : result);
    else if (!err)
        pending->next(call, result);
    call_release(call);
}

/* Whether the route's function touches only a few rows, whatever the tenant has. */
static bool is_brief(const struct route *route)
{
    static const char *const brief[] = {"command_create", "sandbox_use", "command_get", "approval_get",
                                        "scope_get"};
    for (size_t i = 0; i < COUNT(brief); i++)
        if (!strcmp(route->function ? route->function : route->operation, brief[i]))
            return true;
    return false;
}

/* Takes `request`, which holds the parameters. A query for which `acts` is false is not audited, and is not
 * refused during a cutover. */
static void send_request(const struct route *route, bool acts, json_t *request, struct evbuffer *data,
                         struct pending pending)
{
    struct call *call = pending.call;
    json_object_set_new(request, "route", route_describe(route, acts));
    json_object_set_new(request, "resource", route_resource(route, json_get(request, "params")));
    json_object_set_new(request, "key_hash", json_string(call->key_hash));
    json_object_set_new(request, "request_id", json_string(call->request_id));
    /* An HTTP request counts once against the tenant's quota of requests a second, however many queries and
     * sub-calls it has. */
    struct call *payer = call->parent ? call->parent : call;
    if (payer->paid || call->paid)
        json_object_set_new(request, "paid", json_true());
    call->paid = payer->paid = true;
    call->queries += !pending.is_ahead;
    call_hold(call);
    void *arg = memcpy(xcalloc(sizeof pending), &pending, sizeof pending);
    if (*call->tenant_id && !data && is_brief(route))
        database_call_batched(call->tenant_id, request, on_done, arg);
    else
        database_call(*call->tenant_id ? call->tenant_id : "operator", "call", request,
                      data ? evbuffer_pullup(data, -1) : NULL, data ? evbuffer_get_length(data) : 0, on_done,
                      arg);
}

/* Only a call's first query acts. A long poll repeats its query, and is still audited once. */
static void send_own_request(json_t *body, const char *stamp, struct pending pending)
{
    struct call *call = pending.call;
    bool first = !call->queries, is_private = call->route->flags & ROUTE_PRIVATE_BODY;
    json_t *request =
        json_pack("{s:O,s:O*,s:O*,s:s*}", "params", call->params, "body", is_private ? NULL : body,
                  "idempotency", first ? call->idempotency : NULL, "stamp", stamp);
    send_request(call->route, first, request,
                 !is_private && call->route->flags & ROUTE_RAW ? call->data : NULL, pending);
}

void call_query(struct call *call, call_query_step *next)
{
    send_own_request(call->body, NULL, (struct pending){call, .next = next});
}

void call_query_with(struct call *call, json_t *body, const char *stamp, call_query_done *done, void *arg)
{
    send_own_request(body, stamp, (struct pending){call, .done = done, .arg = arg});
}

void call_query_as(struct call *call, const char *operation, json_t *params, call_query_step *next)
{
    static const char *const claims[] = {"paddock_owner", "paddock_thread"};
    for (size_t i = 0; i < COUNT(claims); i++)
        if (json_get(call->params, claims[i]))
            json_object_set(params, claims[i], json_get(call->params, claims[i]));
    send_request(route_named(operation), false, json_pack("{s:o}", "params", params), NULL,
                 (struct pending){call, .next = next});
}

void call_query_ahead(struct call *call, const char *function, call_query_step *next)
{
    struct route route = *call->route;
    route.function = function;
    route.flags &= ~ROUTE_AUDIT;
    send_request(&route, true, json_pack("{s:O}", "params", call->params), NULL,
                 (struct pending){call, .next = next, .is_ahead = true});
}

void call_query_permit(struct call *call, json_t *params, call_query_done *done, void *arg)
{
    send_request(call->route, false, json_pack("{s:O,s:b}", "params", params, "check_only", true), NULL,
                 (struct pending){call, .done = done, .arg = arg, .is_ahead = true});
}

void call_query_recheck(struct call *call, bool may_go_unanswered, call_query_step *next)
{
    send_request(call->route, false, json_pack("{s:O,s:b}", "params", call->params, "check_only", true), NULL,
                 (struct pending){call, .next = next, .may_go_unanswered = may_go_unanswered});
}

void call_query_function(struct call *call, const char *function, json_t *params, call_query_done *done,
                         void *arg)
{
    struct route route = *call->route;
    route.function = function;
    send_request(&route, false, json_pack("{s:O}", "params", params), NULL,
                 (struct pending){call, .done = done, .arg = arg, .is_ahead = true});
}
