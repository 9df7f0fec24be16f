#include "server/adapters/mcp/mcp.h"

#include "server/adapters/mcp/tools.h"
#include "server/call/body.h"
#include "server/call/call_sub.h"

#include <string.h>

enum { PARSE_ERROR = -32700, INVALID_REQUEST = -32600, METHOD_NOT_FOUND = -32601, INVALID_PARAMS = -32602 };

static const char *const versions[] = {"2025-11-25", "2025-06-18", "2025-03-26"};

/* Takes `value`. */
static void answer(struct call *call, int status, const char *member, json_t *value)
{
    json_t *id = json_get(call->body, "id");
    json_auto_t *reply = json_pack("{s:s,s:O?,s:o}", "jsonrpc", "2.0", "id",
                                   json_is_string(id) || json_is_number(id) ? id : NULL, member, value);
    call_reply(call, status, reply);
}

static void answer_result(struct call *call, json_t *result)
{
    answer(call, 200, "result", result);
}

static void answer_error(struct call *call, int status, int code, const char *message)
{
    answer(call, status, "error", json_pack("{s:i,s:s}", "code", code, "message", message));
}

static bool is_known(const char *version)
{
    for (size_t i = 0; i < COUNT(versions); i++)
        if (!strcmp(versions[i], version))
            return true;
    return false;
}

static json_t *introduce(const json_t *params)
{
    const char *offered = json_str(params, "protocolVersion");
    return json_pack("{s:s,s:{s:{}},s:{s:s,s:s},s:s}", "protocolVersion",
                     is_known(offered) ? offered : versions[0], "capabilities", "tools", "serverInfo", "name",
                     "paddock", "version", "1", "instructions",
                     "These tools work in a private Linux sandbox. Keep files in /workspace, and use "
                     "absolute paths. A connection to a new host may wait for a person's approval.");
}

static void call_tool(struct call *call, const json_t *params, const json_t *caller)
{
    json_t *arguments = json_get(params, "arguments");
    const struct tool *tool = tools_find(json_str(params, "name"));
    if (!tool) {
        answer_error(call, 200, INVALID_PARAMS, "There is no such tool; tools/list names them.");
    } else if (arguments && !json_is_object(arguments)) {
        answer_error(call, 200, INVALID_PARAMS, "A tool's arguments are an object.");
    } else {
        tools_run(call, tool, arguments, caller, answer_result);
    }
}

static void dispatch(struct call *call, const json_t *message, const json_t *caller)
{
    const char *version = http_header(call->http, "MCP-Protocol-Version");
    const json_t *params = json_get(message, "params");
    if (json_is(message, "method", "initialize"))
        answer_result(call, introduce(params));
    else if (version && !is_known(version))
        answer_error(call, 400, INVALID_REQUEST,
                     "That MCP-Protocol-Version is not supported. Use the one that initialize gives.");
    else if (json_is(message, "method", "ping"))
        answer_result(call, json_object());
    else if (json_is(message, "method", "tools/list"))
        answer_result(call, tools_list());
    else if (json_is(message, "method", "tools/call"))
        call_tool(call, params, caller);
    else
        answer_error(call, 200, METHOD_NOT_FOUND,
                     "The methods are initialize, ping, tools/list and tools/call.");
}

static void on_message(struct call *call, json_t *message, const struct error *err)
{
    if (err && !strcmp(err->code, "too_large")) {
        call_fail(call, err);
        return;
    }
    json_object_update(call->body, message); /* for the answer, which repeats its id */
    const json_t *id = json_object_get(message, "id");
    bool is_response = json_object_get(message, "result") || json_object_get(message, "error");
    if (!message)
        answer_error(call, 400, PARSE_ERROR, "The body is not JSON.");
    else if (!json_is(message, "jsonrpc", "2.0") || !(is_response || json_text(message, "method")) ||
             (id && !json_is_string(id) && !json_is_number(id)))
        answer_error(call, 400, INVALID_REQUEST, "Send one JSON-RPC 2.0 message, not a batch.");
    else if (!id || is_response)
        call_reply(call, 202, NULL);
    else
        dispatch(call, message, json_get(call->params, "caller"));
}

static void on_caller(struct call *call, const struct error *err, json_t *caller)
{
    if (err) {
        call_fail(call, err);
        return;
    }
    json_object_set(call->params, "caller", caller);
    body_parse(call, call->data, JSON_ALLOW_NUL | JSON_DECODE_ANY, on_message);
}

static bool is_foreign(const struct http_request *http)
{
    const char *origin = http_header(http, "Origin"), *host = http_header(http, "Host");
    const char *scheme_end = origin ? strstr(origin, "://") : NULL;
    return origin && !(scheme_end && host && !strcasecmp(scheme_end + 3, host));
}

void mcp_handle(struct call *call)
{
    static const struct call_sink sink = {.on_reply = on_caller};
    http_watch(call->http);
    if (is_foreign(call->http))
        call_refuse(call, "forbidden",
                    "A web page of another origin may not use /mcp. Call it from a program.");
    else
        call_sub(call, "whoami", NULL, NULL, NULL, &sink);
}
