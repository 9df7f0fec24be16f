/* Says which paths are ignored, by given patterns or by a workspace's .gitignore files. Both are hostile, so
 * they are matched in the jail. */
#pragma once

#include "worker/trees/capture.h"
#include "worker/trees/jail.h"

#define AUTO_IGNORE __attribute__((cleanup(ignore_close)))

/* Set the jail and one of the next two members, and zero the rest. */
struct ignore {
    struct jail jail;
    const char *patterns;            /* lines, as in a .gitignore in the root */
    const struct capture *workspace; /* whose files have the rules */

    char folder[MANIFEST_PATH_MAX + 2]; /* the last one entered: empty, or with a slash at the end */
    bool folder_ignored;
};

/* It is quickest if the entries come in order. All that is in an ignored folder is ignored. */
MUST_CHECK int ignore_check(struct ignore *ignore, const struct manifest_entry *entry, bool *ignored,
                            struct error *err);
void ignore_close(struct ignore *ignore);
