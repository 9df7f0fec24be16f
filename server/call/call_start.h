/* From a call's input to its handler. */
#pragma once

#include "server/call/call.h"

/* Validates the parameters and the body, and runs the route's handler. */
void call_start(struct call *call);
