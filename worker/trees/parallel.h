/* Spreads a job's work over a few threads, which have all ended when it returns. */
#pragma once

#include "worker/uplink/tree_job.h"

/* What a thread has to itself. */
struct thread {
    struct tree_job *job; /* with its own connections. Only one thread's reports progress */
    unsigned char *buffer;
};

struct parallel {
    struct tree_job *job;
    size_t count;
    size_t grain;       /* the fewest items that are worth a thread; 0 is 1 */
    size_t buffer_size; /* may be 0 */
    int (*run)(void *arg, const struct thread *thread, size_t index, struct error *err);
    void *arg;
};

/* Runs each index below `count`. After a failure no more are begun. */
MUST_CHECK int parallel_run(const struct parallel *parallel, struct error *err);
