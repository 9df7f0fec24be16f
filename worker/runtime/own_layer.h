/* The files that Paddock adds to every image. They are a layer of the root overlay, kept in memory, so they
 * are no change on the scope's disk. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* Makes the layer at `path`. `image` is the image's root, with the sandbox's ids. */
MUST_CHECK int own_layer_make(const char *path, const char *image, unsigned first_id, bool with_sudo,
                              struct error *err);
