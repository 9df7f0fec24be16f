/* Writing one file for good: whole or not at all, through any link, and synced along with its folder. */
#pragma once

#include "worker/guest/files/draft.h"

#include <limits.h>

#define AUTO_SAVE __attribute__((cleanup(save_close)))
#define SAVE_NONE                                                                                            \
    {                                                                                                        \
        .draft = DRAFT_NONE, .nearest = -1, .folder = -1                                                     \
    }

struct save {
    struct draft draft;     /* the caller writes to draft.fd */
    char path[PATH_MAX];    /* where the links lead */
    int nearest;            /* the deepest of its folders that existed at the start */
    int folder;             /* its own, once locked */
    const json_t *metadata; /* if the caller sets it, it replaces the file's */
};

/* Checks that the path can be written, and opens the draft. Changes nothing. */
MUST_CHECK int save_open(struct save *save, const char *path, struct error *err);
/* Makes the parents and keeps other saves out of the folder. The two calls below do it if need be. */
MUST_CHECK int save_lock(struct save *save, struct error *err);
/* A `mode` of -1 keeps the old file's. */
MUST_CHECK int save_replace(struct save *save, int mode, struct error *err);
MUST_CHECK int save_append(struct save *save, int mode, struct error *err);
void save_close(struct save *save);
