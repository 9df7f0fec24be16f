/* A sandbox as a borrower of the host's room, for its own disk and its memories: see disks/loan.h. */
#pragma once

#include "worker/sandbox/sandbox.h"

/* Fails if the scope would need a new disk, and its tenant may have no more room here. */
MUST_CHECK int room_check(const struct description *wanted, struct error *err);
/* Joins the loans of the disks that the record names; with no record, that of the scope's disk. */
void room_join(struct sandbox *sandbox);
/* Sets a little aside for the launch. */
void room_prepare(struct sandbox *sandbox);
/* The container runs. It must not get any work if this fails. */
MUST_CHECK int room_mounted(struct sandbox *sandbox, struct error *err);
/* It is about to get work. */
void room_wake(struct sandbox *sandbox);
void room_unmounting(struct sandbox *sandbox);
void room_leave(struct sandbox *sandbox);
