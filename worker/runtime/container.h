/* Drives the OCI runtime. Launching and removing block and change the process: call them in a job. */
#pragma once

#include "paddock/base/error.h"
#include "worker/runtime/plan.h"

#include <stdbool.h>

/* Adds to `result` what record_note_launch takes. */
MUST_CHECK int container_launch(const struct plan *plan, json_t *result, struct error *err);
/* Whether a container that is started now can be given a mount later. One under gVisor cannot. */
bool container_takes_mounts(void);
/* For one whose record says that it lacks its memories. Adds their `device` to `result`. */
MUST_CHECK int container_add_memories(const struct plan *plan, json_t *result, struct error *err);
/* Removes whatever exists of the container and its record, and waits for its disk; `erase` removes that too.
 */
MUST_CHECK int container_remove(const struct record *record, bool erase, struct error *err);
/* A pidfd of the container's first process, or -1 if that is gone. */
int container_watch(const struct record *record);
bool container_is_gvisor(const struct record *record);
/* Ends all its processes. Does not block. */
void container_kill(const struct record *record);
/* Whether only its guest can tell what it runs, as under gVisor. */
bool container_hides_processes(const struct record *record);
/* False only if it certainly runs nothing but its guest, and the childless processes in `except`. Does not
 * block. */
bool container_has_processes(const struct record *record, const pid_t *except, size_t count);
/* Whether its guest is waiting for a processor or a disk, or using one. */
bool container_waits_for_host(const struct record *record);
