/* A three-way merge of trees. It only reads: the result is a manifest. */
#pragma once

#include "paddock/base/map.h"
#include "worker/trees/capture.h"

#define AUTO_MERGE __attribute__((cleanup(merge_clear)))

struct merge {
    struct manifest result;
    struct map made;   /* the contents of files merged by lines, by path; the rest is ours or theirs */
    json_t *conflicts; /* their paths, as keys */
};

/* `base` and `theirs` name stored trees. A conflict is no failure. */
MUST_CHECK int merge_trees(struct tree_job *job, const char *base, const struct capture *ours,
                           const char *theirs, struct merge *merge, struct error *err);
/* Sets `conflicts`, their number, and the first `paths`. */
void merge_tell_conflicts(const struct merge *merge, json_t *result);
void merge_clear(struct merge *merge);
