/* Restarting and deleting a context of the code interpreter. */
#pragma once

#include "server/call/call.h"

void contexts_end_kernel(struct call *call);
