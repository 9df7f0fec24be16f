/* What each revision of MCP says about one JSON-RPC message. */
#pragma once

#include "paddock/base/json.h"
#include "paddock/http/server.h"

enum revision { REVISION_2026_07_28, REVISION_2025_11_25, REVISION_2025_06_18, REVISION_2025_03_26 };

enum protocol_task { PROTOCOL_NO_TASK, PROTOCOL_BEGIN_SESSION, PROTOCOL_CALL_TOOL, PROTOCOL_CANCEL };

struct protocol_verdict {
    enum revision revision;
    json_t *answer; /* the caller's to free; NULL if there is none, or it must wait for the task */
    int status;     /* of the HTTP answer, if the message came alone */
    enum protocol_task task;
};

bool protocol_takes_batches(const struct http_request *http);
/* `message` is NULL if the body was not JSON. */
struct protocol_verdict protocol_judge(const struct http_request *http, const json_t *message, bool in_batch);
/* The response that carries this result, which it takes. */
json_t *protocol_result(enum revision revision, json_t *id, json_t *result);
