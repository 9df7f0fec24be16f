/* The Model Context Protocol at /mcp, over Streamable HTTP. Any server can answer any request. */
#pragma once

#include "server/call/call.h"

void mcp_handle(struct call *call);
/* Ends the tool calls that have outlived their clients' connections. */
void mcp_close(void);
