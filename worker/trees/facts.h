/* What a snapshot's record says of its tree. */
#pragma once

#include "worker/trees/capture.h"

/* Fails with `snapshot_refused`, naming the path, unless the tree is fit for a strict snapshot. */
MUST_CHECK int facts_check_strict(const struct tree_order *order, const struct capture *capture,
                                  struct error *err);
/* The members of the record that come from the tree, the revision among them. */
json_t *facts_of(const struct tree_order *order, const struct capture *capture);
