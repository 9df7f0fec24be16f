#include "server/adapters/mcp/mcp.h"

#include "server/adapters/mcp/cancellation.h"
#include "server/adapters/mcp/protocol.h"
#include "server/adapters/mcp/tool_run.h"
#include "server/adapters/mcp/tools.h"
#include "server/call/body.h"
#include "server/call/call_sub.h"

#include <arpa/inet.h>
#include <string.h>

#define BATCH_MAX 20

/* One POST: a message or a batch of them, and the answers so far. */
struct exchange {
    json_t *caller, *answers;
    enum revision revision;
    bool is_batch, was_cancelled;
    int status, unfinished;
    size_t run_count;
    struct call *runs[BATCH_MAX]; /* held until the client has gone */
};

static void clear(struct call *call)
{
    struct exchange *exchange = CALL_CONTEXT(call, struct exchange);
    json_decref(exchange->caller);
    json_decref(exchange->answers);
}

static void on_gone(struct call *call)
{
    struct exchange *exchange = CALL_CONTEXT(call, struct exchange);
    for (size_t i = 0; i < exchange->run_count; i++) {
        tool_run_leave(exchange->runs[i]);
        call_release(exchange->runs[i]);
    }
}

static void finish_one(struct call *call)
{
    struct exchange *exchange = CALL_CONTEXT(call, struct exchange);
    json_t *first = json_array_get(exchange->answers, 0);
    if (--exchange->unfinished)
        return;
    if (first) {
        call_reply(call, exchange->is_batch ? 200 : exchange->status,
                   exchange->is_batch ? exchange->answers : first);
    } else if (exchange->was_cancelled) { /* it gets no response, and only a stream can be empty */
        call_events_begin(call);
        call_end(call);
    } else {
        call_reply(call, 202, NULL);
    }
}

static void on_tool_done(struct call *call, json_t *id, json_t *result)
{
    struct exchange *exchange = CALL_CONTEXT(call, struct exchange);
    if (result)
        json_array_append_new(exchange->answers, protocol_result(exchange->revision, id, result));
    else
        exchange->was_cancelled = true;
    if (json_weight(exchange->answers) > MIB)
        call_charge(call, json_weight(exchange->answers));
    finish_one(call);
}

static void call_tool(struct call *call, const json_t *message)
{
    struct exchange *exchange = CALL_CONTEXT(call, struct exchange);
    const json_t *params = json_get(message, "params");
    struct call *run = tool_run_new(call, json_get(message, "id"), on_tool_done);
    if (!exchange->run_count)
        run->paid = true; /* the first call was counted against the tenant's rate with the POST */
    if (call->claim.held)
        call_charge(run, json_weight(params));
    if (exchange->revision != REVISION_2026_07_28)
        tool_run_await_cancellation(run);
    call_hold(exchange->runs[exchange->run_count++] = run);
    exchange->unfinished++;
    tools_start(run, json_str(params, "name"), json_get(params, "arguments"), exchange->caller);
}

static void receive(struct call *call, const json_t *message)
{
    struct exchange *exchange = CALL_CONTEXT(call, struct exchange);
    struct protocol_verdict verdict = protocol_judge(call->http, message, exchange->is_batch);
    exchange->revision = verdict.revision;
    exchange->status = verdict.status;
    if (verdict.answer)
        json_array_append_new(exchange->answers, verdict.answer);
    switch (verdict.task) {
    case PROTOCOL_NO_TASK:
        break;
    case PROTOCOL_BEGIN_SESSION: /* nothing is kept: the id only tells one client's requests from another's */
        call_header(call, "Mcp-Session-Id", call->request_id);
        break;
    case PROTOCOL_CALL_TOOL:
        call_tool(call, message);
        break;
    case PROTOCOL_CANCEL:
        exchange->unfinished++;
        cancellation_send(call, json_get(json_get(message, "params"), "requestId"), finish_one);
        break;
    }
}

static void on_body(struct call *call, json_t *body, const struct error *err)
{
    struct exchange *exchange = CALL_CONTEXT(call, struct exchange);
    size_t count = json_array_size(body);
    if (err && !strcmp(err->code, "too_large")) {
        call_fail(call, err);
        return;
    }
    exchange->is_batch = count && count <= BATCH_MAX && protocol_takes_batches(call->http);
    for (size_t i = 0; i < (exchange->is_batch ? count : 1); i++)
        receive(call, exchange->is_batch ? json_array_get(body, i) : body);
    call_charge(call, 0); /* what is left of the body belongs to the tool calls */
    finish_one(call);
}

static void on_caller(struct call *call, const struct error *err, json_t *caller)
{
    if (err) {
        call_fail(call, err);
        return;
    }
    *CALL_CONTEXT_NEW(call, struct exchange, clear) =
        (struct exchange){.caller = json_incref(caller), .answers = json_array(), .unfinished = 1};
    call->on_gone = on_gone;
    body_parse(call, call->data, JSON_ALLOW_NUL | JSON_DECODE_ANY, on_body);
}

static bool needs_no_dns(const char *authority)
{
    AUTO_FREE char *host = xprintf("%.*s", (int)strcspn(authority, ":"), authority);
    return *authority == '[' || !strcasecmp(host, "localhost") ||
           inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

/* A page whose own name has been pointed at this server (DNS rebinding) sends an Origin that matches its
 * Host. So a match counts only over HTTPS, or if the host needs no DNS. */
static bool is_own_origin(const char *origin, const char *host)
{
    if (!strncasecmp(origin, "https://", 8))
        return !strcasecmp(origin + 8, host);
    return !strncasecmp(origin, "http://", 7) && !strcasecmp(origin + 7, host) && needs_no_dns(host);
}

void mcp_handle(struct call *call)
{
    static const struct call_sink sink = {.on_reply = on_caller};
    const char *origin = http_header(call->http, "Origin"), *host = http_header(call->http, "Host");
    http_watch(call->http);
    if (origin && !call->from_listed_origin && !(host && is_own_origin(origin, host)))
        call_refuse(
            call, "forbidden",
            "A web page of this origin may not use /mcp. The operator can add it with --cors-origin.");
    else
        call_sub(call, "whoami", NULL, NULL, NULL, &sink);
}

void mcp_close(void)
{
    tool_run_close_all();
}
