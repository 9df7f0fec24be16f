/* What the kernel can drop is not counted as a cgroup's use. */
/* Links: worker/runtime/host_memory.c worker/runtime/consumption.c worker/runtime/cgroup.c */
#include "worker/runtime/host_memory.h"
#include "paddock/base/process.h"
#include "tap.h"

#include <stdlib.h>

#define USAGE "104857600\n"
/* The lines of both versions of cgroups: 10 and 20 MiB of files, and 40 MiB of their names and inodes. */
#define DETAILS                                                                                              \
    "anon 31457280\ninactive_file 10485760\nactive_file 20971520\nslab_reclaimable 41943040\n"               \
    "total_inactive_file 10485760\ntotal_active_file 20971520\n"

int main(void)
{
    char folder[] = "/tmp/paddock-memory-XXXXXX";
    struct error err;
    if (!mkdtemp(folder) || file_save(PATH("%s/memory.current", folder), USAGE, 0600, &err) ||
        file_save(PATH("%s/memory.usage_in_bytes", folder), USAGE, 0600, &err) ||
        file_save(PATH("%s/memory.stat", folder), DETAILS, 0600, &err))
        return 1;
    is_int(host_memory_used_mb(&(struct record){.oom_file = PATH("%s/memory.events", folder)}), 30,
           "cached files, names and inodes are free");
    return process_remove_tree(folder, &err) ? 1 : tap_done();
}
