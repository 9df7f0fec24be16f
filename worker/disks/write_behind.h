/* Writes a disk out on a thread while a job is still filling it, so that the last sync has little left to do.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct write_behind {
    pthread_t thread;
    int folder; /* -1 if no thread runs, which costs only time */
    atomic_bool stopping;
};

/* `path` is any folder of the disk. Failed writes are left for the job's own sync to report. */
void write_behind_start(struct write_behind *behind, const char *path);
void write_behind_stop(struct write_behind *behind);
