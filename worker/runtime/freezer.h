/* Holds every process of a sandbox still, for a job or for sleep. Either may begin while the other lasts, and
 * the sandbox is thawed when both have ended. The guest is first told how long it was frozen.
 *
 * A job's hold is ended by a process of its own, also if the job or the worker dies. Sleep is a file in the
 * record's folder, so it outlasts the worker. */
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

/* These three are for the loop, and do not block. */
/* Begins to freeze it; see cgroup_is_frozen. Gives 1, or 0 if a job holds it now, or -1. */
MUST_CHECK int freezer_sleep(const struct record *record, struct error *err);
/* False if a job holds it now: it then sleeps on. */
bool freezer_wake(const struct record *record);
/* Whether the last worker left it asleep. If not, this ends any hold of that worker's jobs. */
bool freezer_adopt(const struct record *record);
