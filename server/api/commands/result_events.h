/* Sends a cell's results as events. One result may have been stored as many chunks. */
#pragma once

#include "server/api/commands/record.h"
#include "server/call/call.h"

/* The call must have a follower. Takes a chunk of the `result` stream, and sends what it completes. It
 * returns false if that goes on in the background: the call must then send nothing until `resume`, when the
 * follower is past this chunk. */
bool result_events_add(struct call *call, const struct record_event *chunk, call_step *resume);
/* Whether a result has begun and not ended. A stream that was resumed from here would miss it. */
bool result_events_are_midway(const struct call *call);
