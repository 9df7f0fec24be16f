/* MCP's tools. Each is one or two of the API's own operations, run as sub-calls under the caller's key. */
#pragma once

#include "server/call/call.h"

struct tool;

/* The result of tools/list. */
json_t *tools_list(void);
const struct tool *tools_find(const char *name);
/* `arguments` is an object or NULL, and `caller` is what whoami gave. `done` takes the tool's result. */
void tools_run(struct call *call, const struct tool *tool, json_t *arguments, const json_t *caller,
               void (*done)(struct call *call, json_t *result));
