/* The differences between a stored tree and a workspace, as Git writes them. */
#pragma once

#include "worker/trees/capture.h"

/* Sets `patch`, in base64, for `git apply`. `tree` has the old contents. */
MUST_CHECK int patch_write(struct tree_job *job, const char *tree, const struct manifest *old,
                           const struct capture *new, const char *below, json_t *result, struct error *err);
