/* Completes what a scan found. It reads only the files whose stamps say that they changed.
 *
 * A stamp is the inode, the size, and the times of modification and change. Nothing in a sandbox can set the
 * last, but two kinds of write do not move it: one that was already under way, and one through a mapping to a
 * page that is still dirty. So the caller takes `since` while the sandbox is held still, and then syncs the
 * disk before anything is read. */
#pragma once

#include "worker/trees/scan.h"

#include <stdatomic.h>

#define AUTO_SURVEY __attribute__((cleanup(survey_clear)))

/* Set the first group of members, and zero the rest. */
struct survey {
    struct tree_job *job;
    int root;
    enum scan_kind kind;
    struct manifest *manifest;
    const char *whole;       /* files whose path starts so get a digest even if they are chunked; or NULL */
    int64_t since;           /* a file that changed from then on could change again and keep its stamp */
    _Atomic int64_t allowed; /* the most bytes to hash */

    size_t *due, due_count; /* the entries to read */
    uint64_t due_bytes;
    _Atomic uint64_t done_bytes, attribute_bytes;
    atomic_bool incomplete; /* on a live disk, a file got away. Its entry is left empty, with no stamp */
};

/* The time by the clock that stamps files. */
int64_t survey_now(void);
/* Takes from `known` what has not changed, and lists the rest. */
void survey_recall(struct survey *survey, const struct manifest *known);
MUST_CHECK int survey_read(struct survey *survey, struct error *err);
void survey_clear(struct survey *survey);
