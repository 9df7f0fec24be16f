/* A process for each file call under way, so that a slow file holds up nothing else. The worker may send it
 * further calls of the same user. */
#pragma once

#include "paddock/base/error.h"

/* Makes what all helpers share. Call it while only the standard descriptors are open. */
MUST_CHECK int helper_open(struct error *err);
/* Forks a helper, which dials the worker and names `call`. */
MUST_CHECK int helper_start(json_int_t call, struct error *err);
