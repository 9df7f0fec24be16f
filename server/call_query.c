/* A call's way to the database: api.call. */
#include "server/call.h"

#include "server/keyring.h"

#include <string.h>

struct pending {
    struct call *call;
    call_query_step *next;
    bool only_checks;
};

static void on_done(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct pending *pending = arg;
    struct call *call = pending->call;
    if (!err) {
        pending->next(call, result);
    } else if (!pending->only_checks || strcmp(err->code, "database_unavailable") != 0) {
        /* A database restart does not break a transfer that was already allowed. */
        keyring_learn(call, err);
        call_fail_with(call, err, result->body);
    }
    call_release(call);
}

/* Takes `request`. */
static void send_request(struct call *call, json_t *request, struct evbuffer *data, struct pending pending)
{
    json_object_update_new(request, json_pack("{s:s,s:s,s:b}", "key_hash", call->key_hash, "request_id",
                                              call->request_id, "again", call->queried));
    call->queried = true;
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
    json_t *request = json_pack("{s:o,s:O,s:O*,s:O*}", "route", route_describe(call->route, !call->queried),
                                "params", call->params, "body", for_sandbox ? NULL : call->body,
                                "idempotency", call->queried ? NULL : call->idempotency);
    send_request(call, request, !for_sandbox && call->route->flags & ROUTE_RAW ? call->data : NULL,
                 (struct pending){call, next, false});
}

void call_query_as(struct call *call, const char *operation, json_t *params, call_query_step *next)
{
    static const char *const claims[] = {"paddock_owner", "paddock_thread"};
    for (size_t i = 0; i < COUNT(claims); i++)
        if (json_get(call->params, claims[i]))
            json_object_set(params, claims[i], json_get(call->params, claims[i]));
    send_request(
        call,
        json_pack("{s:o,s:o}", "route", route_describe(route_named(operation), false), "params", params),
        NULL, (struct pending){call, next, false});
}

void call_recheck(struct call *call, call_query_step *next)
{
    send_request(call,
                 json_pack("{s:o,s:O,s:b}", "route", route_describe(call->route, false), "params",
                           call->params, "check_only", true),
                 NULL, (struct pending){call, next, true});
}
