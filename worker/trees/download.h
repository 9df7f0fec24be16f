/* Reads a stored tree. Every blob is checked against its digest. */
#pragma once

#include "worker/uplink/tree_job.h"

/* A blob that is wanted, and what for. */
struct piece {
    const struct digest *digest;
    const struct manifest_entry *entry;
    uint64_t offset;
    size_t size; /* the most that it may be */
};

struct download {
    struct tree_job *job;
    const char *tree;
    /* Gets the pieces in the order of the store. `data` is borrowed. */
    int (*deliver)(void *arg, const struct piece *piece, const void *data, size_t size, struct error *err);
    void *arg;
};

/* Fills an empty manifest with what was on disk: no `missing` entries. `root`, unless NULL, is to be freed.
 */
MUST_CHECK int download_manifest(struct tree_job *job, const char *tree, struct manifest *manifest,
                                 char **root, struct error *err);
/* Delivers the stored chunks of these files. */
MUST_CHECK int download_files(const struct download *download, const struct manifest_entry *const *files,
                              size_t count, struct error *err);
/* Reads one file into `data`, which is zeroed and has its size. */
MUST_CHECK int download_file(struct tree_job *job, const char *tree, const struct manifest_entry *file,
                             void *data, struct error *err);
