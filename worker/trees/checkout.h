/* Turns one tree into another on disk. What differs is removed and made anew, never changed in place, and no
 * link is followed. */
#pragma once

#include "paddock/base/map.h"
#include "worker/uplink/tree_job.h"

struct checkout {
    struct tree_job *job;
    int root;
    const struct manifest *current, *wanted;
    const char *tree;       /* has the contents of what differs, but for those in `made` */
    const struct map *made; /* contents by path; may be NULL */
    bool is_disk;           /* `wanted` is of a whole disk, so every entry has a time */
};

/* Whether there is anything to do. It needs only the manifests. */
bool checkout_is_needed(const struct checkout *checkout);
MUST_CHECK int checkout_apply(const struct checkout *checkout, struct error *err);
