#include "server/ingress.h"

#include "server/adapters/e2b/e2b.h"
#include "server/api/internal.h"
#include "server/api/shares/shares.h"
#include "server/call/body.h"
#include "server/call/call.h"
#include "server/call/call_start.h"
#include "server/call/contract.h"
#include "server/call/key_cache.h"

#include <string.h>

static json_t *allowed_origins;

void ingress_allow_origins(json_t *origins)
{
    allowed_origins = origins;
}

static bool is_allowed(const char *origin)
{
    for (size_t i = 0; i < json_array_size(allowed_origins); i++) {
        const char *allowed = json_string_value(json_array_get(allowed_origins, i));
        size_t length = strlen(origin);
        if (length && !strncasecmp(allowed, origin, length) &&
            !allowed[length + strspn(allowed + length, "/ ")])
            return true;
    }
    return false;
}

/* Returns whether it was a preflight, and so has been answered. */
static bool apply_cors(struct call *call)
{
    const char *origin = http_header(call->http, "Origin");
    bool preflight = origin && !strcmp(http_method(call->http), "OPTIONS");
    if (allowed_origins)
        call_header(call, "Vary", "Origin");
    call->from_listed_origin = origin && is_allowed(origin);
    if (call->from_listed_origin) {
        call_header(call, "Access-Control-Allow-Origin", origin);
        call_header(call, "Access-Control-Expose-Headers",
                    "ETag, Retry-After, Request-Id, Content-Range, Mcp-Session-Id");
    } else if (preflight) {
        call_refuse(call, "forbidden",
                    "This origin may not call the API. The operator can add it with --cors-origin.");
        return true;
    }
    if (preflight) {
        call_header(call, "Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE");
        call_header(call, "Access-Control-Allow-Headers",
                    "Authorization, Content-Type, Idempotency-Key, If-Match, If-None-Match, Last-Event-ID, "
                    "Range, Paddock-Owner, Paddock-Thread, Paddock-Lock-Operation, "
                    "MCP-Protocol-Version, Mcp-Session-Id, Mcp-Method, Mcp-Name");
        call_header(call, "Access-Control-Max-Age", "600");
        call_reply(call, 204, NULL);
    }
    return preflight;
}

static void on_parsed(struct call *call, json_t *value, const struct error *err)
{
    if (err) {
        call_fail(call, err);
        return;
    }
    json_decref(call->body);
    call->body = json_incref(value);
    call_start(call);
}

static void on_body(struct call *call)
{
    static const char byte_order_mark[] = {'\xEF', '\xBB', '\xBF'};
    char start[sizeof byte_order_mark] = {0};
    if (call->route->flags & ROUTE_RAW) {
        call_start(call);
        return;
    }
    struct evbuffer *text = TAKE(call->data);
    bool empty = evbuffer_copyout(text, start, sizeof start) <= 0;
    if (!memcmp(start, byte_order_mark, sizeof start))
        evbuffer_drain(text, sizeof start);
    if (empty)
        call_start(call);
    else
        body_parse(call, text, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, on_parsed);
    evbuffer_free(text);
}

static void on_authenticated(struct call *call)
{
    struct error err;
    const char *accept = http_header(call->http, "Accept");
    call->wants_events = accept && strcasestr(accept, "text/event-stream");
    if (contract_gather(call->route, call->http, call->params, &err))
        call_fail(call, &err);
    else if (call->route->flags & ROUTE_UPLOAD)
        call_start(call);
    else
        body_read(call, call->route->action ? BODY_MAX : 0, on_body);
}

void ingress_receive(struct http_request *http)
{
    char allowed[ROUTE_ALLOWED_SIZE];
    if (preview_receive(http) || e2b_port_receive(http))
        return;
    struct call *call = call_new(http);
    if (internal_receive(call))
        return;
    call_header(call, "Cache-Control", "no-store");
    call_header(call, "X-Content-Type-Options", "nosniff");
    if (link_receive(call) || apply_cors(call))
        return;

    /* The daemon leaves the body out of the answer to a HEAD. */
    const char *method = strcmp(http_method(http), "HEAD") ? http_method(http) : "GET";
    call->route = route_match(method, http_path(http), call->params, allowed);
    if (e2b_receive(call, on_authenticated))
        return;
    if (call->route && call->route->action) {
        key_cache_check(call, http_bearer(http), false, on_authenticated);
    } else if (call->route) {
        on_authenticated(call);
    } else if (*allowed) {
        call_header(call, "Allow", allowed);
        call_refuse(call, "method_not_allowed", "This path takes %s.", allowed);
    } else {
        call_refuse(call, "not_found", "There is no such route. /openapi.yaml lists them.");
    }
}
