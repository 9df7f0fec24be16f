/* The routes under /internal, which workers call; see docs/protocols.md. */
#pragma once

#include "server/call/call.h"

/* Returns whether the request was for one of them. */
bool internal_receive(struct call *call);
