/* Reads a tree's names and attributes, and no contents. */
#pragma once

#include "worker/uplink/tree_job.h"

/* Fills an empty manifest, sorted. Files are left without digests. Past a limit it fails at once. */
MUST_CHECK int scan_tree(struct tree_job *job, int root, struct manifest *manifest, struct error *err);
