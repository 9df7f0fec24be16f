/* Replaces this worker's copy of a disk by what the database says that it should be. */
#pragma once

#include "worker/disks/copy.h"

/* Carries out the copy's `fetch`. Blocks: call it in a job, whose progress is {device} once it has a mount.
 */
MUST_CHECK int fetch_disk(const struct copy *copy, struct error *err);
