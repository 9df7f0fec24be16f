/* A file's metadata: names and texts, kept in its extended attributes. */
#pragma once

#include "paddock/base/error.h"

/* A new object, or NULL if it has none. It follows links. */
json_t *metadata_read(const char *path);
/* Makes an open file's metadata exactly this object. Returns -1 with errno set. */
MUST_CHECK int metadata_replace(int file, const json_t *metadata);
