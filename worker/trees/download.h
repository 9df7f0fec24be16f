/* Reads a stored tree. Every blob is checked against its digest. */
#pragma once

#include "worker/uplink/tree_job.h"

/* A blob that is wanted, and what for. */
struct piece {
    struct chunk chunk;                 /* for a page, the offset is its number */
    const struct manifest_entry *entry; /* NULL for a page */
};

struct download {
    struct tree_job *job;
    const char *tree;
    /* Gets the pieces in any order, on several threads at once. `data` is borrowed. */
    int (*deliver)(void *arg, const struct piece *piece, const void *data, size_t size, struct error *err);
    void *arg;
};

#define AUTO_STORED_TREE __attribute__((cleanup(download_tree_clear)))

struct stored_tree {
    char *root;
    struct manifest manifest; /* what was on disk: no `missing` entries */
    struct digest *pages;
    size_t page_count;
};

/* Fills a zeroed one. */
MUST_CHECK int download_tree(struct tree_job *job, const char *id, struct stored_tree *tree,
                             struct error *err);
void download_tree_clear(struct stored_tree *tree);
/* Fills an empty manifest with a snapshot's tree, or with a template's workspace as a snapshot would have it.
 */
MUST_CHECK int download_manifest(struct tree_job *job, const char *tree, struct manifest *manifest,
                                 struct error *err);
/* Delivers the stored chunks of these files. */
MUST_CHECK int download_files(const struct download *download, const struct manifest_entry *const *files,
                              size_t count, struct error *err);
/* Reads one file into `data`, which is zeroed and has its size. */
MUST_CHECK int download_file(struct tree_job *job, const char *tree, const struct manifest_entry *file,
                             void *data, struct error *err);
