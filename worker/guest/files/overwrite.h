/* Gives an existing file a draft's contents and keeps its inode, so that hard links, watches and open
 * descriptors stay with it. The old contents are never overwritten while nothing whole is on the disk. */
#pragma once

#include "worker/guest/files/draft.h"

enum overwrite_result {
    OVERWRITE_DONE,     /* the name has the new contents; its folder is not synced yet */
    OVERWRITE_DECLINED, /* nothing has changed, and the caller may put the draft in the file's place */
    OVERWRITE_FAILED,   /* errno says why, and the file may have changed */
};

/* The draft has the mode that the file is to have. The caller has locked the folder. */
enum overwrite_result overwrite_file(struct draft *draft, int folder, const char *name);
