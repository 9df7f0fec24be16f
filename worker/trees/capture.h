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
void capture_clear(struct capture *capture);
/* Where the scope's cache for a tree of this folder is. */
const char *capture_cache_path(const char *root);
