/* A byte stream to a helper inside a sandbox; see "Streams" in docs/protocols.md. */
#pragma once

#include "server/call/call.h"
#include "server/workers/admission.h"

#include <event2/bufferevent.h>

/* `request` (borrowed) is for the helper. `next` takes the stream, on which the request is being sent; the
 * first frame to come is the helper's, or the worker's error. If the worker cannot be reached the call is
 * failed instead. This starts the call's access watch. */
void worker_stream_open(struct call *call, const struct admission *admission, json_t *request,
                        void (*next)(struct call *call, struct bufferevent *stream));
