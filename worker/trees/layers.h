/* A disk's tree as layers: what an overlay would show, worked out from manifests alone. */
#pragma once

#include "paddock/manifest/manifest.h"
#include "worker/images/image.h"

/* Fills an empty manifest with a template's workspace, as a snapshot would have it. */
MUST_CHECK int layers_workspace(const struct manifest *disk, struct manifest *workspace, struct error *err);

/* A disk's tree, and what it lies over. A manifest that does not apply is empty. */
struct layers {
    const struct manifest *disk;
    const struct manifest *base;     /* under the workspace */
    const char *base_root;           /* the root of the base's tree, or NULL */
    const struct manifest *template; /* under the root and /tmp */
    const struct image *image;
};

/* Fills an empty manifest with the layers merged into one, which needs only the image. It is for a template,
 * so whatever is named .paddock-private is left out. */
MUST_CHECK int layers_flatten(const struct layers *layers, struct manifest *merged, struct error *err);
