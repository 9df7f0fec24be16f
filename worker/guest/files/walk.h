/* Visits a tree in the order of its names' bytes, parents first, following no link below its root. */
#pragma once

#include "paddock/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define WALK_DEPTH_MAX 256

enum walk_step { WALK_FAIL = -1, WALK_ON, WALK_PRUNE, WALK_STOP };

struct walk_node {
    int folder; /* the descriptor of its parent */
    const char *name;
    const char *path;     /* absolute */
    const char *relative; /* from the root */
    mode_t type;          /* the S_IFMT bits */
    int depth;            /* 1 for the root's children */
};

struct walk {
    enum walk_step (*visit)(void *arg, const struct walk_node *node, struct error *err);
    /* If set, called for a folder after all that it holds. */
    int (*leave)(void *arg, const struct walk_node *node, struct error *err);
    void *arg;
    bool strict; /* fail rather than leave anything out */

    bool truncated;  /* a visit, the clock or a limit on depth or path length cut it short */
    long unreadable; /* folders that could not be opened */
};

/* From the root folder, it does not enter /proc or /sys. */
MUST_CHECK int walk_tree(struct walk *walk, const char *root, struct error *err);
