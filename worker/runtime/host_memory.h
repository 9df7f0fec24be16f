/* The memory that sandboxes may use: the host's, or less if a cgroup above them has a limit. Caches that the
 * kernel can drop count as free. Nothing here blocks. */
#pragma once

#include "worker/runtime/record.h"

struct host_memory {
    long long total_mb, free_mb;
};

/* Learns from a container that was launched which cgroups are above them all. */
void host_memory_locate(const struct record *record);
struct host_memory host_memory_read(void);
/* What one container uses. */
long long host_memory_used_mb(const struct record *record);
