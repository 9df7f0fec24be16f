/* What becomes of the processes that calls leave behind. While no call uses a sandbox they are watched, and
 * the database is told whether there are any, and whether they are at work. It orders an idle sandbox to
 * sleep: that freezes it until its next waiter. Only the database stops one, since only it knows of leases.
 */
#pragma once

#include "worker/sandbox/sandbox.h"

/* An entry of a sync's `sleep`; see docs/protocols.md. It is repeated until it has been answered. */
MUST_CHECK int sleep_obey(const json_t *order, struct error *err);
/* Wakes it, if it sleeps, and keeps it awake for a moment. Takes NULL. */
void sleep_rouse(struct sandbox *sandbox);

/* The rest are the steps of a container's life. */
/* It goes on sleeping if it slept under the last worker, and is thawed otherwise. */
void sleep_adopt(struct sandbox *sandbox);
/* At each turn of a ready one. */
void sleep_tend(struct sandbox *sandbox);
/* Before its waiters are served. False if they must wait; it then gets another turn. */
bool sleep_wake(struct sandbox *sandbox);
/* Before it is killed, or once it has `died`. Reports whether processes were lost with it. */
void sleep_end(struct sandbox *sandbox, bool died);
void sleep_release(struct sandbox *sandbox);
