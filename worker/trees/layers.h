/* A disk's tree as layers: what an overlay would show, worked out from manifests alone. */
#pragma once

#include "paddock/manifest/manifest.h"
#include "worker/images/image.h"

/* Fills an empty manifest with a template's workspace, as a snapshot would have it. */
MUST_CHECK int layers_workspace(const struct manifest *disk, struct manifest *workspace, struct error *err);
/* Fills an empty manifest with a template: a disk's tree merged onto its base, so that it needs only the
 * image. `base_root` is the root of the base's tree, or NULL if there is none. */
MUST_CHECK int layers_flatten(const struct manifest *disk, const struct manifest *base, const char *base_root,
                              const struct image *image, struct manifest *template, struct error *err);
