/* Following a recorded command: to its end, or event by event. All output comes from the database, so a
 * reader sees only what is durable and holds up nobody. */
#pragma once

#include "server/call/call.h"

/* The call must have a follower. Answers with the record and its output when the command ends, or when the
 * call has waited as long as it may. `news` may be NULL. */
void follow_record(struct call *call, json_t *news);
void follow_events(struct call *call, json_t *news);
