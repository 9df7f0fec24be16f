/* Finds out whether this host can enforce what a sandbox promises, by starting one. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* Fails with the first thing that the host lacks and that is not waived. */
MUST_CHECK int probe_host(struct error *err);
/* A worker whose disk is full must start, so that scopes can be deleted. Its trial is then put off. A job
 * calls probe_catch_up before each launch, until the worker has seen one succeed and calls probe_passed. */
MUST_CHECK int probe_catch_up(struct error *err);
void probe_passed(void);
/* Prints every finding, with its cure. Returns whether a worker can run. */
bool probe_print(void);
