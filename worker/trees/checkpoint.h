/* Saves a whole disk in the store, and makes a disk from what was saved. It may be a scope's or a subject's
 * memories. Both block, and leave the job in a mount namespace of its own. */
#pragma once

#include "worker/uplink/tree_job.h"

struct checkpoint_disk {
    const char *path;
    json_int_t size_mb;
};

/* Between the two calls nothing may write to the disk. They come up to four times, and never wait for the
 * store. */
struct checkpoint_guard {
    int (*hold)(void *arg, struct error *err);
    void (*release)(void *arg);
    void *arg;
    bool is_idle; /* nothing was running that a hold would disturb */
};

/* Saves the disk as it was at one moment during this call. A checkpoint has only the disk's own changes
 * to its base. Adds to `result` the database's answer to the commit, and
 * `size_bytes`, `uploaded_bytes` and `held_ms`. */
MUST_CHECK int checkpoint_save(struct tree_job *job, const struct checkpoint_disk *disk,
                               const struct checkpoint_guard *guard, json_t *result, struct error *err);
/* Makes the disk anew, and leaves it durable; after a failure there is none. `on_mounted` may be NULL. */
MUST_CHECK int checkpoint_lay_out(struct tree_job *job, const char *tree, const struct checkpoint_disk *disk,
                                  void (*on_mounted)(int device), struct error *err);
