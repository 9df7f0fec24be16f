/* Describes the tree that a view shows, digests included. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/trees/view.h"

#define AUTO_CAPTURE __attribute__((cleanup(capture_clear)))
#define CAPTURE_EMPTY                                                                                        \
    {                                                                                                        \
        .root = -1                                                                                           \
    }

struct capture {
    int root; /* -1, with an empty manifest, if the folder is not there */
    const char *cache_path;
    struct manifest manifest;
    struct frame git; /* only if it was asked for */
};

MUST_CHECK int capture_take(struct view *view, bool with_git, struct capture *capture, struct error *err);
/* It releases the view, and closes the root, as soon as it has a copy of all that it must send. `facts` is
 * NULL unless the job makes a snapshot. Gives the database's answer, which is then the snapshot's record, or
 * NULL. */
json_t *capture_store(struct view *view, struct capture *capture, json_t *facts, struct error *err);
void capture_clear(struct capture *capture);
/* Where the scope's cache for a tree of this folder is. */
const char *capture_cache_path(const char *root);
