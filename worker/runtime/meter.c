#include "worker/runtime/meter.h"

#include "paddock/base/memory.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/container.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct meter {
    int oom_file;
    int pids_folder; /* -1 if the cgroup does not count the sandbox's processes */
    json_int_t pids, limit;
    long refused_forks; /* at the last meter_make_room */
};

/* The number after `label`, or 0. */
static long read_number(int fd, const char *label)
{
    char text[512] = "";
    return fd >= 0 && pread(fd, text, sizeof text - 1, 0) > 0 ? cgroup_number_after(text, label, 0) : 0;
}

static long read_pids(const struct meter *meter, const char *file, const char *label)
{
    AUTO_CLOSE int fd = meter->pids_folder < 0 ? -1 : openat(meter->pids_folder, file, O_RDONLY | O_CLOEXEC);
    return read_number(fd, label);
}

struct meter *meter_open(const struct record *record)
{
    struct meter *meter = xcalloc(sizeof *meter);
    meter->oom_file = open(record->oom_file, O_RDONLY | O_CLOEXEC);
    /* gVisor's cgroup counts the threads of its own kernel. */
    meter->pids_folder = container_is_gvisor(record) ? -1 : cgroup_open_pids(record->pid, record->started_as);
    /* With no limit, `pids` is waived. */
    if (!(meter->limit = read_pids(meter, "pids.max", "")) && meter->pids_folder >= 0)
        close(TAKE_FD(meter->pids_folder));
    return meter;
}

void meter_close(struct meter *meter)
{
    if (!meter)
        return;
    memory_close_local(&meter->oom_file);
    memory_close_local(&meter->pids_folder);
    free(meter);
}

struct meter_counts meter_read(const struct meter *meter)
{
    if (!meter)
        return (struct meter_counts){0};
    return (struct meter_counts){.oom_kills = read_number(meter->oom_file, "\noom_kill "),
                                 .refused_forks = read_pids(meter, "pids.events", "max ")};
}

void meter_make_room(struct meter *meter, json_int_t pids, size_t starting)
{
    if (!meter || meter->pids_folder < 0)
        return;
    long running = read_pids(meter, "pids.current", "");
    /* A program whose forks keep being refused would take any pid that is free now, so that counts as
     * full. */
    long refused = running > pids / 2 ? read_pids(meter, "pids.events", "max ") : meter->refused_forks;
    bool full = running + (long)starting > pids || refused > meter->refused_forks;
    json_int_t limit = pids + (full ? METER_SPARE_PIDS : 1);
    meter->pids = pids;
    meter->refused_forks = refused;
    if (limit == meter->limit)
        return;
    const char *text = PATH("%lld", limit);
    AUTO_CLOSE int fd = openat(meter->pids_folder, "pids.max", O_WRONLY | O_CLOEXEC);
    if (fd >= 0 && !file_write_all(fd, text, strlen(text)))
        meter->limit = limit;
}

bool meter_is_crowded(const struct meter *meter)
{
    return meter && meter->pids && meter->limit > meter->pids + 1 &&
           read_pids(meter, "pids.current", "") > meter->pids;
}
