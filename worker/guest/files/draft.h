/* A file that gets its name only once it is whole. Until then it has none, so that even a killed helper
 * leaves nothing; where O_TMPFILE is missing (gVisor) it has a hidden one. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

#define AUTO_DRAFT __attribute__((cleanup(draft_close)))
#define DRAFT_NONE                                                                                           \
    {                                                                                                        \
        .fd = -1                                                                                             \
    }
#define DRAFT_NAME_SIZE 64
#define DRAFT_BACKUP_SUFFIX ".paddock-old" /* see overwrite.c */

struct draft {
    int fd;
    int folder;                 /* borrowed */
    char name[DRAFT_NAME_SIZE]; /* the hidden name, or "" */
};

/* These return -1 with errno set. */
MUST_CHECK int draft_open(struct draft *draft, int folder);
/* Puts it at `name`, in place of what is there. The folder is on the same mount. Nothing is synced. */
MUST_CHECK int draft_publish(struct draft *draft, int folder, const char *name);
void draft_close(struct draft *draft);

void draft_new_name(char name[DRAFT_NAME_SIZE]);
/* Also true of a backup's. */
bool draft_is_name(const char *name);
