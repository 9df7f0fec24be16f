/* Meters each scope's container, and reports what it has used; see `usage` in docs/protocols.md.
 *
 * A report holds the kernel's own totals, and the span of time since the last one. The database keeps the
 * last that it has counted, so the worker stores nothing, and no repeat or restart counts anything twice.
 *
 * A container that is at work is read several times a second. An idle one is read only to be reported, and
 * less often the longer it is idle. A sleeping one is not read at all. */
#pragma once

#include "worker/sandbox/sandbox.h"

void usage_open(void);
/* Reports what has not been yet. Call it before report_close. */
void usage_close(void);

/* The steps of a container's life. They do nothing for a blank. */
/* It has been launched, adopted or handed to a scope. */
void usage_begin(struct sandbox *sandbox);
/* It is about to be given work. */
void usage_stir(struct sandbox *sandbox);
/* It has fallen asleep or woken. */
void usage_note_sleep(struct sandbox *sandbox);
/* It is about to be killed, and its time stops counting. */
void usage_end(struct sandbox *sandbox);
/* For the job that removes it: adds the kernel's last totals to `result`. */
void usage_read_last(const struct sandbox *sandbox, json_t *result);
/* Sends the last report, with that job's result. */
void usage_finish(struct sandbox *sandbox, const json_t *result);
void usage_release(struct sandbox *sandbox);
