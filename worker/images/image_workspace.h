/* A new scope's /workspace starts as a copy of its image's. Both calls block. */
#pragma once

#include "worker/images/image.h"

/* About how much of a disk that copy takes; 0 if there is nothing to copy. */
json_int_t image_workspace_size(const char *rootfs);
/* Makes the folder unless it exists, whole or not at all. All in it belongs to the image's user. */
MUST_CHECK int image_workspace_make(const struct image *image, const char *path, struct error *err);
