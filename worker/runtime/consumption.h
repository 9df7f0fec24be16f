/* Reads what a container takes of the host from its cgroup, on v1 or v2. Under gVisor that includes gVisor's
 * own kernel. The files last until the runtime deletes the container. Nothing here blocks. */
#pragma once

#include "worker/runtime/record.h"

struct consumption_source {
    char *cpu_folder, *memory_folder, *pids_folder; /* NULL if the container has no such cgroup of its own */
};

/* Each figure is -1 if it cannot be read. */
struct consumption {
    double cpu_seconds;     /* since the container started */
    long long memory_kills; /* likewise */
    long long processes;    /* and threads */
};

struct consumption_memory {
    long long used, cached; /* in bytes. `cached` is what the kernel can drop, and is no part of `used` */
};

void consumption_open(struct consumption_source *source, const struct record *record);
void consumption_close(struct consumption_source *source);
struct consumption consumption_read(const struct consumption_source *source);
/* Of the memory cgroup in this folder. Both are 0 if it cannot be read, or is NULL. */
struct consumption_memory consumption_read_memory(const char *folder);
