#include "server/call/call_start.h"

#include "server/call/call_offload.h"
#include "server/call/call_query.h"
#include "server/call/contract.h"

#include <string.h>

/* Extends the hash of the body with the rest of what identifies the request: its query, its other path
 * parameters and its raw bytes. The scope and the id are in the key's own hash. The owner and the lock's
 * operation are left out, since they may change between attempts. */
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
static int hash_request(struct call *call, struct error *unused)
{
    json_auto_t *key = call->idempotency;
    call->idempotency = hash_idempotency(call, key);
    return 0;
}

/* Another protocol's route has no contract, but its handler too relies on the body being an object. */
static int check_input(struct call *call, struct error *err)
{
    if (!(call->route->flags & ROUTE_FOREIGN))
        return contract_check(call->route, call->params, &call->body, err);
    if (json_is_null(call->body))
        call->body = json_object();
    return json_is_object(call->body) ? 0 : fail(err, "invalid_request", "The body must be a JSON object.");
}

void call_start(struct call *call)
{
    struct error err;
    if (check_input(call, &err)) {
        call_fail(call, &err);
        return;
    }
    call->idempotency = json_take(call->params, "idempotency_key");
    size_t raw_size = call->data ? evbuffer_get_length(call->data) : 0;
    if (call->idempotency)
        call_offload_body(call, json_weight(call->body) + raw_size, hash_request, run_handler);
    else
        run_handler(call);
}
