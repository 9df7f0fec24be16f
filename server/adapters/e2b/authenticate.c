/* Who an E2B request is from: an API key for the lifecycle, or an access token for a sandbox's own traffic.
 */
#include "server/adapters/e2b/adapter.h"

#include "server/adapters/e2b/access.h"
#include "server/adapters/e2b/ports.h"
#include "server/adapters/e2b/signature.h"
#include "server/call/key_cache.h"

#include <string.h>

/* The name in `Authorization: Basic` is a Unix user, and no credential. */
static int take_user(struct call *call, struct error *err)
{
    const char *header = http_header(call->http, "Authorization");
    size_t size;
    if (!header || strncasecmp(header, "Basic ", 6) != 0)
        return 0;
    json_auto_t *encoded = json_string_nocheck(header + 6);
    AUTO_FREE char *pair = json_unbase64(encoded, &size);
    if (!pair)
        return fail(err, "invalid_request", "The user in Authorization is not base64.");
    if (strcspn(pair, ":"))
        json_object_set_new(call->params, "user", json_from_bytes(pair, strcspn(pair, ":")));
    return 0;
}

/* The scope that the request's host or header names, or NULL. */
static json_t *named_scope(const struct call *call)
{
    struct e2b_port port;
    const char *id = http_header(call->http, "E2b-Sandbox-Id");
    if (e2b_port_of(call->http, &port) && port.by_host)
        id = port.sandbox;
    return id ? e2b_scope_id(id) : NULL;
}

static void adopt(struct call *call, json_t *claims)
{
    snprintf(call->key_hash, sizeof call->key_hash, "%s", json_str(claims, "key_hash"));
    json_object_del(claims, "key_hash");
    json_object_del(claims, "tenant_id");
    json_object_update(call->params, claims);
}

/* The interpreter's clients send only the traffic token to its routes for contexts. */
static int open_token(struct call *call, struct error *err)
{
    const char *token = http_header(call->http, "X-Access-Token");
    bool by_traffic = !token && !strncmp(call->route->path, "/contexts", 9);
    token = by_traffic ? http_header(call->http, "E2B-Traffic-Access-Token") : token;
    if (!token)
        return fail(err, "unauthenticated", "Send the sandbox's envdAccessToken as X-Access-Token.");
    json_auto_t *claims = e2b_token_open(by_traffic ? E2B_TRAFFIC_TOKEN : E2B_ACCESS_TOKEN, token);
    json_auto_t *scope = named_scope(call);
    if (!claims || (scope && strcasecmp(json_string_value(scope), json_str(claims, "scope")) != 0))
        return fail(err, "unauthenticated", "The access token is not this sandbox's. Connect to it again.");
    adopt(call, claims);
    return take_user(call, err);
}

static void on_signer_found(struct call *call, json_t *claims, call_step *next)
{
    adopt(call, claims);
    json_object_update_new(call->params, json_pack("{s:b,s:b}", "is_signed", true, "as_attachment", true));
    key_cache_check_hashed(call, false, next);
}

static void check_signature(struct call *call, call_step *next)
{
    json_auto_t *scope = named_scope(call);
    call_header(call, "Access-Control-Allow-Origin", "*"); /* the URL is the only credential */
    e2b_check_signature(call, json_string_value(scope), next, on_signer_found);
}

static void check_token(struct call *call, call_step *next)
{
    const char *type = http_header(call->http, "Content-Type");
    struct error err;
    if (open_token(call, &err))
        call_fail(call, &err);
    else if (type && strchr(call->route->path, '.') && strcasestr(type, "proto"))
        call_refuse(call, "unsupported_type", "Only Connect's JSON codec is served.");
    else
        key_cache_check_hashed(call, false, next);
}

/* Some SDKs insist that a key starts with e2b_, so that may stand for pk_. */
static void check_api_key(struct call *call, call_step *next)
{
    const char *given = http_header(call->http, "X-API-Key");
    if (!given) {
        call_refuse(call, "unauthenticated", "Set E2B_API_KEY to a Paddock key, with e2b_ in place of pk_.");
        return;
    }
    bool renamed = !strncmp(given, "e2b_", 4);
    AUTO_FREE char *key = xprintf("%s%.*s", renamed ? "pk" : "",
                                  (int)strcspn(given, " \t") - (renamed ? 3 : 0), given + (renamed ? 3 : 0));
    if (json_get(call->params, "sandbox"))
        json_object_set_new(call->params, "scope", e2b_scope_id(json_str(call->params, "sandbox")));
    key_cache_check(call, key, false, next);
}

static bool takes_api_key(const struct route *route)
{
    return strstr(route->path, "/sandboxes") || strstr(route->path, "/templates") ||
           strstr(route->path, "/snapshots") || strstr(route->path, "/secrets");
}

bool e2b_receive(struct call *call, call_step *next)
{
    const struct http_request *http = call->http;
    struct e2b_port port;
    bool ours = call->route ? call->route->flags & ROUTE_E2B
                            : !strstr(http_path(http), "/v1/") &&
                                  (http_header(http, "X-API-Key") || http_header(http, "X-Access-Token"));
    if (!ours && !e2b_port_of(http, &port))
        return false;
    call->word_error = e2b_word_error;
    if (!ours || !call->route)
        call_refuse(call, "unimplemented",
                    "Paddock does not have this part of E2B's API (%s %.100s). In place of template builds, "
                    "tags and volumes, use `paddock template`; see docs/e2b.md.",
                    http_method(http), http_path(http));
    else if (takes_api_key(call->route))
        check_api_key(call, next);
    else if (!http_header(http, "X-Access-Token") && e2b_is_signed(call))
        check_signature(call, next);
    else
        check_token(call, next);
    return true;
}
