/* What Git says of a tree. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/uplink/tree_job.h"

/* Asks the jail about the folder `root`, which the manifest describes. A repository that cannot be read is no
 * failure: the state then has a `fault`. */
MUST_CHECK int git_state_read(struct tree_job *job, const char *root, const struct manifest *manifest,
                              struct frame *state, struct error *err);
/* Marks the entries, and adds those that are missing. */
MUST_CHECK int git_state_apply(const struct frame *state, struct manifest *manifest, struct error *err);
