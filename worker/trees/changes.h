/* The differences between two trees. .git and special files are no part of them. */
#pragma once

#include "worker/trees/capture.h"

#define CHANGES_FILE_MAX (16 * MIB) /* for a patch, and for a merge by lines */
#define CHANGES_LIST_MAX (12 * MIB) /* a job's answer is one message */

/* A path that differs. One side is NULL if it was added or deleted. */
struct change {
    const struct manifest_entry *old, *new;
};

static inline const struct manifest_entry *change_entry(const struct change *change)
{
    return change->new ? change->new : change->old;
}

/* Walks sorted manifests side by side. Zero it, and set the first two members. */
struct lockstep {
    const struct manifest *trees[3];
    size_t count, at[3];
    const char *path;
    const struct manifest_entry *entries[3]; /* NULL where a tree lacks the path */
};

bool changes_step(struct lockstep *step);
/* Steps two trees to the next path that differs. An entry that does not count becomes NULL. */
bool changes_next(struct lockstep *step, const char *below, bool empty_folders);
/* As the API has it. */
json_t *changes_describe(const struct change *change);
/* Sets `items` and `truncated`. */
void changes_list(const struct manifest *old, const struct manifest *new, json_t *result);
