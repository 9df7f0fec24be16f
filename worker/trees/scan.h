/* Reads a tree's names and what stat says of them, and no contents. */
#pragma once

#include "worker/uplink/tree_job.h"

enum scan_kind {
    SCAN_FOLDER,    /* for a snapshot: the image's user is MANIFEST_USER, and only files have times */
    SCAN_DISK,      /* for a checkpoint: the top of a disk, with everything as it is */
    SCAN_LIVE_DISK, /* the same while it may be written to: what vanishes is left out */
};

/* Fills an empty manifest, sorted. Files are left without digests. Past a limit it fails at once. On a live
 * disk it gives 1 if something was left out. */
MUST_CHECK int scan_tree(struct tree_job *job, int root, enum scan_kind kind, struct manifest *manifest,
                         struct error *err);
