/* MCP's tools, which tools.json describes. Each is one or two of the API's own operations, run as sub-calls
 * under the caller's key. */
#pragma once

#include "server/call/call.h"

/* The result of tools/list. */
json_t *tools_list(void);
bool tools_exists(const char *name);
/* Checks the arguments, finds the scope, and runs the tool, which must exist. `call` is from tool_run_new,
 * `arguments` is an object or NULL, and `caller` is what whoami gave. */
void tools_start(struct call *call, const char *name, json_t *arguments, const json_t *caller);
