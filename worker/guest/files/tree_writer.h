/* Builds a tree from entries that come one by one, as in an archive. Each file appears whole or not at all,
 * and no link leads a later entry out of the tree. */
#pragma once

#include "paddock/base/error.h"

#include <sys/stat.h>

#define AUTO_TREE_WRITER __attribute__((cleanup(tree_writer_close)))
#define TREE_WRITER_NONE                                                                                     \
    {                                                                                                        \
        .root = -1                                                                                           \
    }

struct tree_writer {
    int root;
    const char *path;
    struct tree_writer_folder *folders; /* those whose mode and time are set last, newest first */
    size_t folders_size;
};

struct tree_writer_entry {
    const char *name; /* below the root, starting with a slash */
    mode_t mode;      /* a folder, a file or a symbolic link */
    struct timespec modified;
    const char *target;  /* of a symbolic link */
    const char *same_as; /* for a hard link, the name of an earlier entry */
    int (*fill)(void *arg, int file, const char *path, struct error *err);
    void *arg;
};

MUST_CHECK int tree_writer_open(struct tree_writer *writer, const char *path, struct error *err);
MUST_CHECK int tree_writer_add(struct tree_writer *writer, const struct tree_writer_entry *entry,
                               struct error *err);
/* Makes all of it durable. */
MUST_CHECK int tree_writer_finish(struct tree_writer *writer, struct error *err);
void tree_writer_close(struct tree_writer *writer);
