/* Removes the copies of disks that have left this worker: for another one, for the store alone, or for good.
 */
#pragma once

#include "paddock/base/error.h"

/* An entry of a sync's `discard`. It is repeated until the copy is gone, so one that is in use is passed
 * over. */
MUST_CHECK int discards_obey(const json_t *order, struct error *err);
/* Call it before job_close. */
void discards_close(void);
