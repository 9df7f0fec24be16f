#include "server/call/call_start.h"

#include "server/base/offload.h"
#include "server/call/body.h"
#include "server/call/call_query.h"
#include "server/call/contract.h"

#include <string.h>

/* Adds to the hash of the body what else makes this request the same as another: its query, the rest of its
 * path, and raw bytes. Whom it acts as may change between attempts. */
static void hash_rest(const struct call *call, char request_hash[SECRET_HEX_SIZE])
{
    static const char *const aside[] = {"scope", "id", "paddock_owner", "paddock_thread",
                                        "paddock_lock_operation"};
    json_auto_t *params = json_copy(call->params);
    for (size_t i = 0; i < COUNT(aside); i++)
        json_object_del(params, aside[i]);
    AUTO_FREE char *text = must(json_dumps(params, JSON_COMPACT | JSON_SORT_KEYS));
    if (json_object_size(params))
        secret_mac(request_hash, text, strlen(text), request_hash);
    if (call->data && evbuffer_get_length(call->data))
        secret_mac(request_hash, evbuffer_pullup(call->data, -1), evbuffer_get_length(call->data),
                   request_hash);
}

/* Only keyed hashes are stored, so neither the key nor the body can be guessed from the database. */
static json_t *hash_idempotency(const struct call *call, json_t *key)
{
    char hash[SECRET_HEX_SIZE], request_hash[SECRET_HEX_SIZE];
    json_auto_t *where = json_pack("[s,s,s,s,O]", call->key_hash, call->route->operation,
                                   json_str(call->params, "scope"), json_str(call->params, "id"), key);
    AUTO_FREE char *place = json_print(where);
    AUTO_FREE char *body = must(json_dumps(call->body, JSON_COMPACT | JSON_SORT_KEYS));
    secret_mac("idempotency key", place, strlen(place), hash);
    secret_mac(hash, body, strlen(body), request_hash);
    hash_rest(call, request_hash);
    return json_pack("{s:s,s:s}", "hash", hash, "request_hash", request_hash);
}

static void run_handler(struct call *call)
{
    if (call->route->handle)
        call->route->handle(call);
    else
        call_query(call, call_reply_result);
}

/* Puts the hashes in place of the key, in call->idempotency. */
static int hash_request(void *arg, struct error *unused)
{
    struct call *call = arg;
    json_auto_t *key = call->idempotency;
    call->idempotency = hash_idempotency(call, key);
    return 0;
}

static void on_hashed(void *arg, const struct error *err)
{
    struct call *call = arg;
    if (err)
        call_fail(call, err);
    else if (!call_is_over(call))
        run_handler(call);
    call_release(call);
}

void call_start(struct call *call)
{
    struct error err;
    if (!(call->route->flags & ROUTE_FOREIGN) &&
        contract_check(call->route, call->params, &call->body, &err)) {
        call_fail(call, &err);
        return;
    }
    call->idempotency = json_take(call->params, "idempotency_key");
    if (call->idempotency &&
        body_is_large(json_weight(call->body) + (call->data ? evbuffer_get_length(call->data) : 0))) {
        call_hold(call);
        offload_start(OFFLOAD_COMPUTE, call->tenant_id, hash_request, on_hashed, call);
        return;
    }
    if (call->idempotency)
        hash_request(call, NULL);
    run_handler(call);
}
