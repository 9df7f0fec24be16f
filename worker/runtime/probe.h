/* Finds out whether this host can enforce what a sandbox promises, by starting one. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* Fails with the first thing that the host lacks and that is not waived. */
MUST_CHECK int probe_host(struct error *err);
/* Prints every finding, with its cure. Returns whether a worker can run. */
bool probe_print(void);
