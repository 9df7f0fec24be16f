/* The routes under /internal, which workers call; see docs/protocols.md. */
#pragma once

#include "server/call/call.h"

/* These requests are outside the budget for bodies, so that tenants' uploads cannot crowd out reports. */
bool internal_is_request(const struct http_request *http);
/* Returns whether the request was for one of them. */
bool internal_receive(struct call *call);
