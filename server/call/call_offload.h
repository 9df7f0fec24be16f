/* A step of a call that runs on a thread, in its tenant's turn. */
#pragma once

#include "server/base/offload.h"
#include "server/call/call.h"

/* `run` gets the call's context. A failure is answered here, and `next` is not called. */
void call_offload(struct call *call, enum offload_kind kind, int (*run)(void *context, struct error *err),
                  call_step *next);
/* For work on a body of `size` bytes: `run` gets the call itself, and is run at once if the body is small.
 * `next` is not called if the call is over by then. */
void call_offload_body(struct call *call, size_t size, int (*run)(struct call *call, struct error *err),
                       call_step *next);
