#include "server/adapters/e2b/access.h"

#include "server/call/call_query.h"

#include <string.h>

#define STORED_CONTEXT "e2b stored token"
#define MASK_MAX 255
#define MASK_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._:[]${}"

static const char *const contexts[] = {"e2b access token", "e2b traffic token"};

struct grant {
    struct call *call;
    json_t *scope, *params;
    e2b_step *next;
};

static char *new_token(enum e2b_token_kind kind, const struct call *call, const json_t *scope)
{
    json_auto_t *claims = json_pack(
        "{s:s,s:O,s:O,s:O}", "key_hash", call->key_hash, "scope", json_get(scope, "id"), "paddock_owner",
        json_get(scope, "primary_owner_id"), "paddock_thread", json_get(scope, "primary_thread_id"));
    if (kind == E2B_TRAFFIC_TOKEN) /* to choose a lane before the database has been asked */
        json_object_set_new(claims, "tenant_id", json_string(call->tenant_id));
    AUTO_FREE char *text = json_print(claims);
    return secret_seal(contexts[kind], text);
}

json_t *e2b_token_open(enum e2b_token_kind kind, const char *token)
{
    AUTO_FREE char *text = token ? secret_open(contexts[kind], token, &(struct error){0}) : NULL;
    return text ? json_loads(text, 0, NULL) : NULL;
}

char *e2b_token_unstore(const char *stored)
{
    return stored ? secret_open(STORED_CONTEXT, stored, &(struct error){0}) : NULL;
}

json_t *e2b_port_settings(const json_t *body, struct error *err)
{
    const json_t *network = json_get(body, "network"), *is_public = json_get(network, "allowPublicTraffic");
    const json_t *given = json_get(network, "maskRequestHost");
    const char *mask = json_str(network, "maskRequestHost");
    mask += strspn(mask, " \t");
    size_t size = strspn(mask, MASK_LETTERS);
    if (is_public && !json_is_boolean(is_public)) {
        fail(err, "invalid_request", "\"network.allowPublicTraffic\" must be a boolean.");
        return NULL;
    }
    if ((given && !json_is_string(given)) || size > MASK_MAX || mask[size + strspn(mask + size, " \t\r\n")]) {
        fail(err, "invalid_request",
             "\"network.maskRequestHost\" must be a host of at most 255 characters, such as "
             "localhost:${PORT}.");
        return NULL;
    }
    return json_pack("{s:b,s:o*}", "public", !json_is_false(is_public), "host_mask",
                     size ? json_stringn(mask, size) : NULL);
}

static void on_stored(void *arg, const struct result *result)
{
    struct grant *grant = arg;
    AUTO_FREE char *token = result ? e2b_token_unstore(json_text(result->body, "sealed")) : NULL;
    /* The one that was kept is from before a change of the sealing key. */
    if (result && !token && !json_get(grant->params, "replace")) {
        json_object_set_new(grant->params, "replace", json_true());
        call_query_function(grant->call, "e2b_access_put", grant->params, on_stored, grant);
        return;
    }
    if (token) {
        AUTO_FREE char *traffic = new_token(E2B_TRAFFIC_TOKEN, grant->call, grant->scope);
        json_auto_t *sandbox = e2b_describe(grant->call, grant->scope);
        json_object_update_new(
            sandbox, json_pack("{s:s,s:s}", "envdAccessToken", token, "trafficAccessToken", traffic));
        grant->next(grant->call, NULL, sandbox);
    } else if (result) {
        call_refuse(grant->call, "internal", "a sandbox's stored token does not open");
    }
    json_decref(grant->scope);
    json_decref(grant->params);
    free(grant);
}

void e2b_grant(struct call *call, json_t *scope, json_t *ports, e2b_step *next)
{
    AUTO_FREE char *token = new_token(E2B_ACCESS_TOKEN, call, scope);
    AUTO_FREE char *stored = secret_seal(STORED_CONTEXT, token);
    struct grant *grant = xcalloc(sizeof *grant);
    *grant = (struct grant){call, json_incref(scope), ports ? ports : json_object(), next};
    json_object_update_new(grant->params,
                           json_pack("{s:O,s:s}", "scope", json_get(scope, "id"), "sealed", stored));
    call_query_function(call, "e2b_access_put", grant->params, on_stored, grant);
}
