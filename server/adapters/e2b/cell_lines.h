/* The answer to /execute: a line of JSON for each thing that a cell does. */
#pragma once

#include "server/call/call.h"

/* Follows the cell with this id, and interrupts it if the client leaves. */
void e2b_cell_follow(struct call *call, const char *id);
/* Interrupts a cell under the call's key, even if the call has gone. */
void e2b_cell_interrupt(const struct call *call, const char *id);
/* A call with no client, whose sub-calls act as this one's would, and outlast it. End it with call_drop. */
struct call *e2b_cell_stand_in(const struct call *call);
