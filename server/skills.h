/* Storing a skill. */
#pragma once

#include "server/call.h"

void skills_put(struct call *call);
