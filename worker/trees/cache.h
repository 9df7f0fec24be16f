/* What the last look at a tree found, so that unchanged files are not hashed again. It lies where no sandbox
 * reaches, and losing it costs only time. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/uplink/tree_job.h"

#define AUTO_CACHE __attribute__((cleanup(cache_clear)))

struct cache {
    struct manifest manifest;
    struct frame git; /* what git_state_read gave for this very tree; its head may be NULL */
};

/* Leaves it empty unless the file is whole and is of this root. */
bool cache_load(struct cache *cache, const char *path, const char *root);
void cache_clear(struct cache *cache);
/* The time by the clock that stamps files. Take it before the scan. */
int64_t cache_now(void);
/* A file changed since `scanned_at` could change again and keep its stamp, so it is not remembered. */
void cache_save(const char *path, const char *root, const struct manifest *manifest, int64_t scanned_at,
                const struct frame *git);
/* Saves one for a tree that was just made from `known`, and that nothing else can have changed. */
void cache_seed(struct tree_job *job, const char *path, const char *root, int folder,
                const struct manifest *known);
