/* Answers a request for a workspace's changes: picks those that are wanted, and gives a page of them or a
 * patch. */
#pragma once

#include "worker/trees/capture.h"

MUST_CHECK int comparison_answer(struct tree_job *job, const struct tree_order *order,
                                 const struct manifest *old, const struct capture *new, json_t *result,
                                 struct error *err);
