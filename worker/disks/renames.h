/* Makes new names in the folder of disks durable. A thread waits for the host's disk, since forking a job
 * takes longer than that does, and one sync serves all who asked before it began. */
#pragma once

#include "paddock/base/error.h"

/* `on_synced` runs once on the loop, never from inside this call, with NULL or the reason why not. */
void renames_sync(void (*on_synced)(void *arg, const struct error *err), void *arg);
/* Waits for the syncs that were asked for. */
void renames_close(void);
