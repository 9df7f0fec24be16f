/* The Model Context Protocol at /mcp: Streamable HTTP, stateless. */
#pragma once

#include "server/call/call.h"

void mcp_handle(struct call *call);
