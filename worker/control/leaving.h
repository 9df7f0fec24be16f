/* --save-on-stop: for a host whose sandboxes would not outlive the worker, such as a pod. The worker tells
 * the database that it is leaving, which orders its sandboxes to stop, and saves.c then saves their disks.
 * This module says when that is over. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* `on_over` is called once: when all is saved, or when that is given up. */
void leaving_begin(void (*on_over)(void));
bool leaving_has_begun(void);
void leaving_close(void);

/* A sync's `leaving`, or NULL. */
json_t *leaving_describe(void);
/* Takes `remaining` of a sync's answer, which may be NULL. */
void leaving_note(const json_t *remaining);
/* No server will take a checkpoint, so there is nothing to wait for. */
void leaving_give_up(const char *why);
