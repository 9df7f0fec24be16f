/* Drives the OCI runtime. Launching and removing block and change the process: call them in a job. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* The plan is a record with {rootfs, config, strict, limits, memories, base}. Adds {pid, oom_file} to the
 * result.
 */
MUST_CHECK int container_launch(const json_t *plan, json_t *result, struct error *err);
/* Removes whatever exists of the container and its record, and waits for its disk; `erase` removes that too.
 */
MUST_CHECK int container_remove(const json_t *record, bool erase, struct error *err);
/* A pidfd of the container's first process, or -1 if that is gone. */
int container_watch(const json_t *record);
/* For one that a snapshot froze, if the worker's processes all died meanwhile. Does not block. */
void container_thaw(const json_t *record);
