/* All that the launch of a container needs. Every pointer is borrowed. */
#pragma once

#include "worker/images/image.h"
#include "worker/runtime/record.h"

struct limits {
    double cpus;
    json_int_t memory_mb, pids, disk_mb;
};

/* The disk that one subject's scopes share at /memories. */
struct memories {
    const char *id; /* NULL if the scope has none */
    json_int_t size_mb;
    bool later; /* a blank gets only their mount point */
};

struct plan {
    const struct record *record;
    const struct image *image;
    bool strict;
    struct limits limits;
    struct memories memories;
    const char *base;     /* the tree that the workspace lies over, or NULL */
    const char *template; /* the same for the root and /tmp */
};
