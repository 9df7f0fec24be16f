/* The long polls: approvals, and the feed of events. */
#pragma once

#include "server/call/call.h"

void polls_approvals(struct call *call);
void polls_events(struct call *call);
