/* The differences between a stored tree and a workspace, as Git writes them. */
#pragma once

#include "worker/trees/changes.h"

/* Sets `patch`, in base64, for `git apply`. `tree` has the old contents, and the folder `root` the new. */
MUST_CHECK int patch_write(struct tree_job *job, const char *tree, int root, const struct change *changes,
                           size_t count, json_t *result, struct error *err);
