/* What the last look at a tree found, so that unchanged files are not hashed again. It lies where no sandbox
 * reaches, and losing it costs only time. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/uplink/tree_job.h"

#define AUTO_CACHE __attribute__((cleanup(cache_clear)))

struct cache {
    struct manifest manifest;
    /* What else its user keeps; the head may be NULL. For a folder, what git_state_read gave for this very
     * tree. */
    struct frame extra;
};

/* Leaves it empty unless the file is whole and is of this root. */
bool cache_load(struct cache *cache, const char *path, const char *root);
void cache_clear(struct cache *cache);
/* `extra` may be NULL. */
void cache_save(const char *path, const char *root, const struct manifest *manifest,
                const struct frame *extra);
/* Saves one for a tree that was just made from `known`, and that nothing else can have changed. */
void cache_seed(struct tree_job *job, const char *path, const char *root, int folder,
                const struct manifest *known, const struct frame *extra);
