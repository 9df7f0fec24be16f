#include "worker/runtime/host_memory.h"

#include "paddock/base/memory.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/consumption.h"

#include <libgen.h>
#include <string.h>
#include <sys/param.h>

static char parent[PATH_MAX]; /* the folder of the sandboxes' parent cgroup, or empty */

static long long used_mb(const char *folder)
{
    return consumption_read_memory(folder).used / (long long)MIB;
}

void host_memory_locate(const struct record *record)
{
    file_path(parent, "%s", dirname(dirname(PATH("%s", record->oom_file))));
}

struct host_memory host_memory_read(void)
{
    struct error ignored;
    AUTO_FREE char *host = file_load("/proc/meminfo", &ignored);
    struct host_memory memory = {cgroup_number_after(host, "MemTotal:", 0) / 1024,
                                 cgroup_number_after(host, "MemAvailable:", 0) / 1024};
    long long host_mb = memory.total_mb;
    for (char *folder = PATH("%s", parent); !strncmp(folder, CGROUP_MOUNT, strlen(CGROUP_MOUNT));
         folder = dirname(folder)) {
        AUTO_FREE char *limit = cgroup_load(folder, "memory.limit_in_bytes", "memory.max");
        long long limit_mb = cgroup_number_after(limit, "", 0) / (long long)MIB; /* "max" gives 0 */
        if (limit_mb && limit_mb < host_mb) {
            long long free_mb = MAX(0, limit_mb - used_mb(folder));
            memory.total_mb = MIN(memory.total_mb, limit_mb);
            memory.free_mb = MIN(memory.free_mb, free_mb);
        }
    }
    return memory;
}

long long host_memory_used_mb(const struct record *record)
{
    return used_mb(dirname(PATH("%s", record->oom_file)));
}
