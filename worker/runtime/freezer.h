/* Holds every process of a sandbox still. A process of its own thaws them, also if the job or the worker
 * dies, and first tells the guest how long that lasted. */
#pragma once

#include "paddock/base/error.h"
#include "worker/runtime/record.h"

#include <sys/types.h>

#define AUTO_THAW __attribute__((cleanup(freezer_thaw)))

/* A zeroed one holds nothing. */
struct freezer {
    pid_t watchdog;
    int lifeline;
};

/* `record` is the container's. If it is NULL, or the container is gone, there is nothing to freeze. */
MUST_CHECK int freezer_freeze(struct freezer *freezer, const struct record *record, struct error *err);
void freezer_thaw(struct freezer *freezer);
