/* Stores a captured tree: only the blobs that the tenant lacks, in packs. */
#pragma once

#include "worker/trees/capture.h"

/* The tree must not change meanwhile. `facts` is NULL unless the job makes a snapshot. Gives the database's
 * answer, which is then the snapshot's record, or NULL. */
json_t *upload_tree(struct tree_job *job, const struct capture *capture, json_t *facts, struct error *err);
