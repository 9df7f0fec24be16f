/* Long polls and streams: a call sleeps until a topic is published, on this server or another. */
#pragma once

#include "server/call/call.h"

/* Listen before the query whose result decides whether to wait, so that no change slips between the two. A
 * call has one topic; it is also woken when its tenant's keys or roles change. */
void wait_listen(struct call *call, const char *kind, const char *id);
/* Calls `next` after `seconds`, or as soon as the topic has been published since the last wake. `news` is
 * what came with the topic, or NULL. If the client leaves, it is never called. */
void wait_for(struct call *call, double seconds, void (*next)(struct call *call, json_t *news));
/* The seconds left of the call's `wait` parameter, or of `fallback`. */
double wait_left(const struct call *call, double fallback);
