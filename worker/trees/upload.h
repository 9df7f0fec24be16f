/* Stores a tree: only the blobs that the tenant lacks, compressed, in packs. Until the commit, the database
 * keeps the tree as the job's draft. */
#pragma once

#include "worker/trees/blobs.h"
#include "worker/uplink/tree_job.h"

#include <stdatomic.h>

#define AUTO_UPLOAD __attribute__((cleanup(upload_close)))
#define UPLOAD_OF(job_, root_) ((struct upload){.job = (job_), .root = (root_), .spool = -1})

struct upload {
    struct tree_job *job;
    int root;  /* the folder that chunks are read from; borrowed */
    bool live; /* it may be written to, so a chunk that has changed is passed over */
    int spool; /* once it is open, chunks are read from it instead */

    struct digest_set held; /* the blobs that the draft refers to */
    _Atomic uint64_t sent_bytes;
    atomic_bool mismatched; /* a chunk was not what its digest says */
};

/* Begins the draft with all that an earlier tree has, which `held` lists. If that is gone, `held` is emptied.
 */
MUST_CHECK int upload_inherit(struct upload *upload, const char *tree, struct error *err);
/* Leaves in the list only what the tenant lacks. */
MUST_CHECK int upload_claim(struct upload *upload, struct blobs *blobs, struct error *err);
/* Copies the chunks from `first` on into the spool. Gives 1, or 0 if the host has no room for them, or -1. */
MUST_CHECK int upload_spool(struct upload *upload, struct blobs *blobs, size_t first, struct error *err);
/* Where a pack that starts with the item `first` ends. */
size_t upload_pack_end(const struct blobs *blobs, size_t first);
MUST_CHECK int upload_send(struct upload *upload, struct blobs *blobs, size_t first, size_t end,
                           struct error *err);
/* Makes the draft refer to nothing but this tree. */
MUST_CHECK int upload_trim(struct upload *upload, const struct blobs *blobs, const struct manifest *manifest,
                           struct error *err);

/* The `facts` of a checkpoint's or a template's tree, as a new object. */
json_t *upload_disk_facts(const struct manifest *manifest);
/* These two end the job with the tree whose pages were added, and give the database's answer, or NULL.
 * `facts` may be NULL. upload_reuse needs no draft: its answer is {unknown} unless the tenant has this very
 * tree. */
json_t *upload_reuse(struct upload *upload, const struct blobs *blobs, json_t *facts, struct error *err);
json_t *upload_commit(struct upload *upload, const struct blobs *blobs, json_t *facts, struct error *err);
void upload_close(struct upload *upload);
