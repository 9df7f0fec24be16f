/* Makes a template's tree from a checkpoint. It needs only the store and the image, so any worker can do it.
 */
#pragma once

#include "worker/images/image.h"
#include "worker/uplink/tree_job.h"

/* Each tree may be NULL. */
struct template_source {
    const char *tree;       /* the checkpoint's */
    const char *base;       /* what its workspace lies over */
    const char *template;   /* what its root and /tmp lie over */
    bool without_workspace; /* the base has taken the place of the checkpoint's workspace */
    const struct image *image;
};

/* Stores and commits a tree that lies over the image alone. Blocks. */
MUST_CHECK int template_make(struct tree_job *job, const struct template_source *source, struct error *err);
