/* Storing a skill. */
#pragma once

#include "server/call/call.h"

void skills_put(struct call *call);
