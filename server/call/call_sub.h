/* Sub-calls, with which the adapters run native operations. */
#pragma once

#include "server/call/call.h"

/* Runs another operation under the parent's key, validated, authorized and audited as if it had come over
 * HTTP. Takes `params` and `body`, either of which may be NULL; `data` is the body of a ROUTE_RAW or
 * ROUTE_UPLOAD operation, and is drained. The sink is called on a later turn of the loop, unless the parent
 * has gone. */
void call_sub(struct call *parent, const char *operation, json_t *params, json_t *body, struct evbuffer *data,
              const struct call_sink *sink);
