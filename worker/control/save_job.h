/* One attempt to save a disk as a checkpoint. It freezes the disk's sandboxes only for moments. */
#pragma once

#include "worker/disks/copy.h"

enum save_outcome {
    SAVE_CURRENT,     /* the store has all that the disk has, or the disk is no longer this worker's */
    SAVE_TAKEN,       /* but it may have changed since */
    SAVE_UNREPORTED,  /* nothing was writing, but it could not be sealed: some results are not stored yet */
    SAVE_INTERRUPTED, /* nothing is wrong, and it can be tried again soon */
    SAVE_FAILED,
};

/* `on_done` is called once, never from inside this, and the job is invalid from then on. */
struct save_job *save_job_start(struct copy *copy, void (*on_done)(void *arg, enum save_outcome outcome),
                                void *arg);
/* No callback follows. Takes NULL. */
void save_job_cancel(struct save_job *save);
/* Whether it has got as far as using the disk. */
bool save_job_has_begun(const struct save_job *save);
