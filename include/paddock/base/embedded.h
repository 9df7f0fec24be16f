/* Files that the Makefile builds into a program. A table is sorted by path and ends with {0}. */
#pragma once

#include <stddef.h>

struct embedded {
    const char *path; /* from the top of the repository */
    const char *data; /* with a NUL after it */
    size_t size;
};

/* The file, or NULL. */
const struct embedded *embedded_find(const char *path);
extern const struct embedded embedded_files[];
