/* Builds a tree from entries that come one by one, as in an archive. Each file appears whole or not at all,
 * and no link leads a later entry out of the tree. */
#pragma once

#include "paddock/base/error.h"

#include <sys/stat.h>

#define AUTO_PLANT __attribute__((cleanup(plant_close)))
#define PLANT_NONE                                                                                           \
    {                                                                                                        \
        .root = -1                                                                                           \
    }

struct plant {
    int root;
    const char *path;
    struct plant_folder *folders; /* those whose mode and time are set last, newest first */
    size_t folders_size;
};

struct plant_entry {
    const char *name; /* below the root, starting with a slash */
    mode_t mode;      /* a folder, a file or a symbolic link */
    struct timespec modified;
    const char *target;  /* of a symbolic link */
    const char *same_as; /* for a hard link, the name of an earlier entry */
    int (*fill)(void *arg, int file, const char *path, struct error *err);
    void *arg;
};

MUST_CHECK int plant_open(struct plant *plant, const char *path, struct error *err);
MUST_CHECK int plant_add(struct plant *plant, const struct plant_entry *entry, struct error *err);
/* Makes all of it durable. */
MUST_CHECK int plant_finish(struct plant *plant, struct error *err);
void plant_close(struct plant *plant);
