/* MCP's tools. Each is one or two of the API's own operations, run as sub-calls under the caller's key. */
#pragma once

#include "server/call/call.h"

/* One tool call. It must be the first member of the call's state. */
struct tool_run {
    const struct tool *tool;
    json_t *arguments;
    json_t *params;  /* the scope and the owner, for every sub-call */
    json_t *started; /* the record of the command that run_command has started */
    double wait_seconds;
    bool bound_owner;
    void (*done)(struct call *call, json_t *result); /* takes the result */
};

/* The result of tools/list. */
json_t *tools_list(void);
const struct tool *tools_find(const char *name);
/* `caller` is what whoami gave. */
void tools_run(struct call *call, const json_t *caller);
void tools_clear(struct tool_run *run);
