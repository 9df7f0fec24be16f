/* Works out the digests of whole files from their chunks in the store. */
#pragma once

#include "worker/uplink/tree_job.h"

/* Gives one to each file of the stored tree that has none, and whose path starts with `prefix`. Blocks. */
MUST_CHECK int whole_digests_add(struct tree_job *job, const char *tree, struct manifest *manifest,
                                 const char *prefix, struct error *err);
