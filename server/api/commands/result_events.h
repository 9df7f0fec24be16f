/* Sends a cell's results as events. One result may have been stored as many chunks. */
#pragma once

#include "server/api/commands/record.h"
#include "server/call/call.h"

/* The call must have a follower. Takes a chunk of the `result` stream, and sends the results that are now
 * complete. Returns false if they are being parsed on a thread. The call must then send nothing until
 * `resume` is called, and by then the follower has moved past this chunk. */
bool result_events_add(struct call *call, const struct record_event *chunk, call_step *resume);
/* Whether only part of a result has been read. Events must then have no id, since a client that resumed from
 * one would miss that result. */
bool result_events_are_midway(const struct call *call);
