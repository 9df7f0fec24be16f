/* Decides what a sandbox does next, each time that it has been nudged. */
#pragma once

#include "paddock/base/error.h"

/* Adopts what the last worker left running. */
MUST_CHECK int supervisor_open(struct error *err);
/* Frees every sandbox, and leaves its container running. */
void supervisor_close(void);
