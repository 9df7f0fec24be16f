#include "server/adapters/mcp/protocol.h"

#include "paddock/base/memory.h"
#include "paddock/base/version.h"
#include "server/adapters/mcp/tools.h"

#include <string.h>

#define META "io.modelcontextprotocol/"
#define ID_MAX 1024
#define FRESH_MS 300000 /* the tools change only with an upgrade */
#define INSTRUCTIONS                                                                                         \
    "These tools work in a private Linux sandbox. Keep files in /workspace, where relative paths start. "    \
    "A connection to a new host may wait for a person's approval."

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    HEADER_MISMATCH = -32020,
    UNSUPPORTED_VERSION = -32022,
};

static const char *const versions[] = {[REVISION_2026_07_28] = "2026-07-28",
                                       [REVISION_2025_11_25] = "2025-11-25",
                                       [REVISION_2025_06_18] = "2025-06-18",
                                       [REVISION_2025_03_26] = "2025-03-26"};

struct request {
    const struct http_request *http;
    const json_t *message, *params;
    json_t *id; /* NULL if it has none that is valid */
    enum revision revision;
};

static bool find_revision(const char *version, enum revision *found)
{
    for (size_t i = 0; i < COUNT(versions); i++) {
        if (!strcmp(versions[i], version)) {
            *found = (enum revision)i;
            return true;
        }
    }
    return false;
}

/* The oldest revision had no such header. */
static const char *declared_version(const struct http_request *http)
{
    return http_header(http, "MCP-Protocol-Version") ?: versions[REVISION_2025_03_26];
}

bool protocol_takes_batches(const struct http_request *http)
{
    return !strcmp(declared_version(http), versions[REVISION_2025_03_26]);
}

static json_t *list_versions(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT(versions); i++)
        json_array_append_new(list, json_string(versions[i]));
    return list;
}

static json_t *server_info(void)
{
    return json_pack("{s:s,s:s}", "name", "paddock", "version", VERSION_TEXT);
}

json_t *protocol_result(enum revision revision, json_t *id, json_t *result)
{
    if (revision == REVISION_2026_07_28)
        json_object_update_new(result, json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    return json_pack("{s:s,s:O,s:o}", "jsonrpc", "2.0", "id", id, "result", result);
}

static struct protocol_verdict assign(const struct request *request, enum protocol_task task)
{
    return (struct protocol_verdict){.revision = request->revision, .status = 200, .task = task};
}

static struct protocol_verdict answer(const struct request *request, json_t *result)
{
    struct protocol_verdict verdict = assign(request, PROTOCOL_NO_TASK);
    verdict.answer = protocol_result(request->revision, request->id, result);
    return verdict;
}

static struct protocol_verdict refuse(const struct request *request, int status, int code,
                                      const char *message)
{
    /* An id that could not be read is null in JSON-RPC, and is left out since 2025-11-25. */
    json_t *no_id = request->revision <= REVISION_2025_11_25 ? NULL : json_null();
    return (struct protocol_verdict){.revision = request->revision,
                                     .status = status,
                                     .answer = json_pack("{s:s,s:O*,s:{s:i,s:s}}", "jsonrpc", "2.0", "id",
                                                         request->id ?: no_id, "error", "code", code,
                                                         "message", message)};
}

static struct protocol_verdict refuse_version(const struct request *request, const char *version)
{
    struct protocol_verdict verdict =
        refuse(request, 400, UNSUPPORTED_VERSION, "That protocol version is not supported.");
    json_object_set_new(json_get(verdict.answer, "error"), "data",
                        json_pack("{s:o,s:o}", "supported", list_versions(), "requested",
                                  json_from_bytes(version, strlen(version))));
    return verdict;
}

static struct protocol_verdict check_tool_call(const struct request *request)
{
    const json_t *arguments = json_get(request->params, "arguments");
    if (!tools_exists(json_str(request->params, "name")))
        return refuse(request, 200, INVALID_PARAMS, "There is no such tool; tools/list names them.");
    if (arguments && !json_is_object(arguments))
        return refuse(request, 200, INVALID_PARAMS, "A tool's arguments are an object.");
    return assign(request, PROTOCOL_CALL_TOOL);
}

static struct protocol_verdict initialize(struct request *request)
{
    if (!find_revision(json_str(request->params, "protocolVersion"), &request->revision) ||
        request->revision == REVISION_2026_07_28)
        request->revision = REVISION_2025_11_25; /* the last that has this handshake */
    struct protocol_verdict verdict =
        answer(request,
               json_pack("{s:s,s:{s:{}},s:o,s:s}", "protocolVersion", versions[request->revision],
                         "capabilities", "tools", "serverInfo", server_info(), "instructions", INSTRUCTIONS));
    verdict.task = PROTOCOL_BEGIN_SESSION;
    return verdict;
}

static struct protocol_verdict dispatch_2025(const struct request *request)
{
    if (json_is(request->message, "method", "ping"))
        return answer(request, json_object());
    if (json_is(request->message, "method", "tools/list"))
        return answer(request, tools_list());
    if (json_is(request->message, "method", "tools/call"))
        return check_tool_call(request);
    return refuse(request, 200, METHOD_NOT_FOUND,
                  "In this revision the methods are initialize, ping, tools/list and tools/call.");
}

/* A client may send any name as "=?base64?...?=". */
static bool names_the_tool(const char *header, const json_t *params)
{
    static const char prefix[] = "=?base64?", suffix[] = "?=";
    size_t size = strlen(header), before = strlen(prefix), after = strlen(suffix);
    if (size < before + after || strncmp(header, prefix, before) != 0 ||
        strcmp(header + size - after, suffix) != 0)
        return json_is(params, "name", header);
    json_auto_t *encoded = json_from_bytes(header + before, size - before - after);
    AUTO_FREE char *name = json_unbase64(encoded, &size);
    return name && strlen(name) == size && json_is(params, "name", name);
}

static json_t *cacheable(json_t *result)
{
    json_object_update_new(result, json_pack("{s:i,s:s}", "ttlMs", FRESH_MS, "cacheScope", "private"));
    return result;
}

static struct protocol_verdict dispatch_2026(const struct request *request)
{
    const json_t *meta = json_get(request->params, "_meta");
    const char *method = http_header(request->http, "Mcp-Method");
    const char *name = http_header(request->http, "Mcp-Name");
    if (!json_text(meta, META "protocolVersion") ||
        !json_is_object(json_get(meta, META "clientCapabilities")))
        return refuse(request, 400, INVALID_PARAMS,
                      "params._meta needs " META "protocolVersion and " META "clientCapabilities.");
    if (!method || !json_is(request->message, "method", method))
        return refuse(request, 400, HEADER_MISMATCH, "The header Mcp-Method must repeat the method.");
    if (!strcmp(method, "server/discover"))
        return answer(request, cacheable(json_pack("{s:o,s:{s:{}},s:s}", "supportedVersions", list_versions(),
                                                   "capabilities", "tools", "instructions", INSTRUCTIONS)));
    if (!strcmp(method, "tools/list"))
        return answer(request, cacheable(tools_list()));
    if (strcmp(method, "tools/call") != 0)
        return refuse(request, 404, METHOD_NOT_FOUND,
                      "In this revision the methods are server/discover, tools/list and tools/call.");
    if (!name || !names_the_tool(name, request->params))
        return refuse(request, 400, HEADER_MISMATCH, "The header Mcp-Name must repeat the tool's name.");
    return check_tool_call(request);
}

static bool is_id(const json_t *id)
{
    return json_is_number(id) || (json_is_string(id) && json_string_length(id) <= ID_MAX);
}

/* In 2026-07-28 a client cancels by hanging up. It has no session, so an id would not say whose it is. */
static struct protocol_verdict take_notice(const struct request *request)
{
    bool cancels = json_is(request->message, "method", "notifications/cancelled") &&
                   is_id(json_get(request->params, "requestId")) && request->revision != REVISION_2026_07_28;
    return assign(request, cancels ? PROTOCOL_CANCEL : PROTOCOL_NO_TASK);
}

struct protocol_verdict protocol_judge(const struct http_request *http, const json_t *message, bool in_batch)
{
    json_t *id = json_object_get(message, "id");
    struct request request = {
        .http = http, .message = message, .params = json_get(message, "params"), .id = is_id(id) ? id : NULL};
    const char *version = declared_version(http);
    const char *in_body = json_text(json_get(request.params, "_meta"), META "protocolVersion");
    bool is_known = find_revision(version, &request.revision);
    bool is_response = json_object_get(message, "result") || json_object_get(message, "error");
    if (!message)
        return refuse(&request, 400, PARSE_ERROR, "The body is not JSON.");
    if (json_is_array(message))
        return refuse(&request, 400, INVALID_REQUEST,
                      "Only revision 2025-03-26 has batches, and one holds 1 to 20 messages.");
    if (!json_is(message, "jsonrpc", "2.0") || !(is_response || json_text(message, "method")))
        return refuse(&request, 400, INVALID_REQUEST, "That is not a JSON-RPC 2.0 message.");
    if (id && !request.id && !is_response)
        return refuse(&request, 400, INVALID_REQUEST, "An id is a number, or a string of up to 1,024 bytes.");
    if (request.id && !in_body && json_is(message, "method", "initialize"))
        return in_batch ? refuse(&request, 400, INVALID_REQUEST, "initialize cannot be part of a batch.")
                        : initialize(&request);
    if (request.id && in_body && strcmp(in_body, version) != 0)
        return refuse(&request, 400, HEADER_MISMATCH,
                      "The header MCP-Protocol-Version must repeat the version in params._meta.");
    if (!is_known)
        return refuse_version(&request, version);
    if (!id || is_response)
        return take_notice(&request);
    return request.revision == REVISION_2026_07_28 ? dispatch_2026(&request) : dispatch_2025(&request);
}
