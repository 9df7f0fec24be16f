#include "server/ingress.h"

#include "server/adapters/e2b/e2b.h"
#include "server/api/internal.h"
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
    if (origin && is_allowed(origin)) {
        call_header(call, "Access-Control-Allow-Origin", origin);
        call_header(call, "Access-Control-Expose-Headers", "ETag, Retry-After, Request-Id, Content-Range");
    } else if (preflight) {
        call_refuse(call, "forbidden",
                    "This origin may not call the API. The operator can add it with --cors-origin.");
        return true;
    }
    if (preflight) {
        call_header(call, "Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE");
        call_header(call, "Access-Control-Allow-Headers",
                    "Authorization, Content-Type, Idempotency-Key, If-Match, If-None-Match, Last-Event-ID, "
                    "Range, Paddock-Owner, Paddock-Thread, Paddock-Lock-Operation");
        call_header(call, "Access-Control-Max-Age", "600");
        call_reply(call, 204, NULL);
    }
    return preflight;
}

static int parse_body(struct call *call, struct evbuffer *body, struct error *err)
{
    const char *text = (char *)evbuffer_pullup(body, -1);
    size_t size = evbuffer_get_length(body), mark = size >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3) ? 3 : 0;
    json_error_t fault;
    if (!size)
        return 0;
    json_t *parsed = json_loadb(text + mark, size - mark,
                                JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (!parsed) {
        /* jansson goes on to quote the text, which could be a secret. */
        const char *quote = strstr(fault.text, " near ");
        return fail(err, "invalid_request", "The body is not JSON: %.*s at line %d, column %d.",
                    quote ? (int)(quote - fault.text) : INT8_MAX, fault.text, fault.line, fault.column);
    }
    json_decref(call->body);
    call->body = parsed;
    return 0;
}

static void on_body(void *arg, struct evbuffer *body)
{
    struct call *call = arg;
    struct error err;
    if (!body) {
        call_refuse(call, "too_large", "The body is larger than 16 MiB. Send large data as a file.");
    } else if (call->route->flags & ROUTE_RAW) {
        evbuffer_add_buffer(call->data = must(evbuffer_new()), body);
        call_start(call);
    } else if (parse_body(call, body, &err)) {
        call_fail(call, &err);
    } else {
        evbuffer_drain(body, SIZE_MAX);
        call_start(call);
    }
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
        http_read_body(call->http, call->route->action ? INGRESS_BODY_MAX : 0, on_body);
}

void ingress_receive(struct http_request *http)
{
    struct call *call = call_new(http);
    char allowed[ROUTE_ALLOWED_SIZE];
    if (internal_receive(call))
        return;
    call_header(call, "Cache-Control", "no-store");
    call_header(call, "X-Content-Type-Options", "nosniff");
    if (apply_cors(call))
        return;

    /* Load balancers probe with HEAD; the daemon leaves the body out. */
    bool probe = !strcmp(http_method(http), "HEAD") && !http_bearer(http);
    const char *method = probe ? "GET" : http_method(http);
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
