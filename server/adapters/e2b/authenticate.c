/* Who an E2B request is from: an API key for the lifecycle, or an access token for a sandbox's own traffic.
 */
#include "server/adapters/e2b/adapter.h"

#include "server/call/key_cache.h"

#include <string.h>

#define TOKEN_CONTEXT "e2b access token"
#define ENVD_PORT "49983"
#define ID_DIGITS 32

json_t *e2b_token(const struct call *call, const json_t *scope)
{
    json_auto_t *claims = json_pack(
        "{s:s,s:O,s:O,s:O}", "key_hash", call->key_hash, "scope", json_get(scope, "id"), "paddock_owner",
        json_get(scope, "primary_owner_id"), "paddock_thread", json_get(scope, "primary_thread_id"));
    AUTO_FREE char *text = json_print(claims);
    AUTO_FREE char *sealed = secret_seal(TOKEN_CONTEXT, text);
    return json_string(sealed);
}

json_t *e2b_sandbox_id(const char *scope_id)
{
    char digits[ID_SIZE];
    size_t size = 0;
    for (; *scope_id && size < sizeof digits; scope_id++)
        if (*scope_id != '-')
            digits[size++] = *scope_id;
    return json_stringn(digits, size);
}

json_t *e2b_scope_id(const char *id)
{
    if (strlen(id) != ID_DIGITS)
        return json_string_nocheck(strcasestr(id, "shared") ? "" : id);
    AUTO_FREE char *text = xprintf("%.8s-%.4s-%.4s-%.4s-%s", id, id + 8, id + 12, id + 16, id + 20);
    return json_string_nocheck(text);
}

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

static int open_token(struct call *call, struct error *err)
{
    const char *token = http_header(call->http, "X-Access-Token"),
               *named = http_header(call->http, "E2b-Sandbox-Id");
    if (!token)
        return fail(err, "unauthenticated",
                    "Send the sandbox's envdAccessToken as X-Access-Token. Signed URLs are not supported.");
    AUTO_FREE char *text = secret_open(TOKEN_CONTEXT, token, err);
    json_auto_t *claims = text ? json_loads(text, 0, NULL) : NULL;
    json_auto_t *scope = named ? e2b_scope_id(named) : NULL;
    if (!claims || (named && strcasecmp(json_string_value(scope), json_str(claims, "scope")) != 0))
        return fail(err, "unauthenticated", "The access token is not this sandbox's. Connect to it again.");
    snprintf(call->key_hash, sizeof call->key_hash, "%s", json_str(claims, "key_hash"));
    json_object_del(claims, "key_hash");
    json_object_update(call->params, claims);
    return take_user(call, err);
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

/* Whether it is for a port of the sandbox's own: by header, or by a host named PORT-ID.DOMAIN. */
static bool wants_other_port(const struct http_request *http)
{
    const char *port = http_header(http, "E2b-Sandbox-Port"), *host = http_header(http, "Host");
    size_t digits = host ? strspn(host, "0123456789") : 0;
    if (port)
        return strcmp(port, ENVD_PORT) != 0;
    return digits && host[digits] == '-' && strspn(host + digits + 1, "0123456789abcdef") == ID_DIGITS &&
           strncmp(host, ENVD_PORT "-", digits + 1) != 0;
}

static bool takes_api_key(const struct route *route)
{
    return strstr(route->path, "/sandboxes") || strstr(route->path, "/templates") ||
           strstr(route->path, "/snapshots") || strstr(route->path, "/secrets");
}

bool e2b_receive(struct call *call, call_step *next)
{
    const struct http_request *http = call->http;
    bool other_port = wants_other_port(http);
    bool ours = call->route ? call->route->flags & ROUTE_E2B
                            : !strstr(http_path(http), "/v1/") &&
                                  (http_header(http, "X-API-Key") || http_header(http, "X-Access-Token"));
    if (!ours && !other_port)
        return false;
    call->word_error = e2b_word_error;
    if (other_port)
        call_refuse(call, "unimplemented",
                    "Paddock has neither E2B's code interpreter nor its preview hosts. Run a command, or "
                    "reach the port with `paddock forward`.");
    else if (!call->route)
        call_refuse(call, "unimplemented",
                    "Paddock does not have this part of E2B's API (%s %.100s). In place of template builds, "
                    "tags and volumes, use `paddock template`; see docs/e2b.md.",
                    http_method(http), http_path(http));
    else if (takes_api_key(call->route))
        check_api_key(call, next);
    else
        check_token(call, next);
    return true;
}
