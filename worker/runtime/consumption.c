#include "worker/runtime/consumption.h"

#include "paddock/base/memory.h"
#include "worker/runtime/cgroup.h"

#include <libgen.h>
#include <string.h>
#include <sys/param.h>

#define V1_MEMORY CGROUP_MOUNT "/memory/"

/* If the first process has ended, the cgroup is looked for at the place of its memory cgroup. */
static char *find_folder(const struct record *record, const char *memory_folder, const char *controller)
{
    char *folder = cgroup_folder(record->pid, controller, record->started_as);
    if (folder || !memory_folder)
        return folder;
    return strncmp(memory_folder, V1_MEMORY, strlen(V1_MEMORY)) != 0 || cgroup_is_v2()
               ? xstrdup(memory_folder)
               : xprintf(CGROUP_MOUNT "/%s/%s", controller, memory_folder + strlen(V1_MEMORY));
}

void consumption_open(struct consumption_source *source, const struct record *record)
{
    bool own = record->oom_file && strstr(record->oom_file, record->started_as);
    source->memory_folder = own ? xstrdup(dirname(PATH("%s", record->oom_file))) : NULL;
    source->cpu_folder = find_folder(record, source->memory_folder, "cpuacct");
    source->pids_folder = find_folder(record, source->memory_folder, "pids");
}

void consumption_close(struct consumption_source *source)
{
    free(TAKE(source->cpu_folder));
    free(TAKE(source->memory_folder));
    free(TAKE(source->pids_folder));
}

struct consumption consumption_read(const struct consumption_source *source)
{
    AUTO_FREE char *events = cgroup_load(source->memory_folder, "memory.oom_control", "memory.events");
    AUTO_FREE char *pids = cgroup_load(source->pids_folder, "pids.current", "pids.current");
    return (struct consumption){.cpu_seconds =
                                    source->cpu_folder ? cgroup_cpu_seconds_in(source->cpu_folder) : -1,
                                .memory_kills = cgroup_number_after(events, "\noom_kill ", -1),
                                .processes = cgroup_number_after(pids, "", -1)};
}

struct consumption_memory consumption_read_memory(const char *folder)
{
    AUTO_FREE char *total = cgroup_load(folder, "memory.usage_in_bytes", "memory.current");
    AUTO_FREE char *details = cgroup_load(folder, "memory.stat", "memory.stat");
    bool v2 = cgroup_is_v2();
    long long cached = cgroup_number_after(details, v2 ? "\nactive_file " : "\ntotal_active_file ", 0) +
                       cgroup_number_after(details, v2 ? "\ninactive_file " : "\ntotal_inactive_file ", 0) +
                       cgroup_number_after(details, "\nslab_reclaimable ", 0); /* v1 does not tell */
    return (struct consumption_memory){.used = MAX(0, cgroup_number_after(total, "", 0) - cached),
                                       .cached = cached};
}
