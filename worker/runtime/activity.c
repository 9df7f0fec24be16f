#include "worker/runtime/activity.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/runtime/cgroup.h"

#include <math.h>

#define TICKING_SHARE 0.05 /* of a processor */
#define BURST_SECONDS 0.15 /* less than this at once, such as a garbage collection, is not work */
/* A small write shows on the device only when ext4 commits its journal, every 5 or 6 s. */
#define COMMIT_SECONDS 8
#define STILL_SECONDS 2

static void add_device(struct activity_sample *sample, int device)
{
    enum { SECTORS_READ = 2, SECTORS_WRITTEN = 6, IN_FLIGHT = 8 };
    struct error ignored;
    AUTO_FREE char *text = device < 0 ? NULL : file_load(PATH("/sys/block/loop%d/stat", device), &ignored);
    long long fields[IN_FLIGHT + 1] = {0};
    char *next = text;
    for (size_t i = 0; text && i < COUNT(fields); i++)
        fields[i] = strtoll(next, &next, 10);
    sample->sectors += fields[SECTORS_READ] + fields[SECTORS_WRITTEN];
    sample->disk_is_busy |= fields[IN_FLIGHT] > 0;
}

struct activity_sample activity_read(const struct record *record)
{
    struct activity_sample sample = {.at = loop_now(), .cpu_seconds = cgroup_cpu_seconds(record->pid)};
    add_device(&sample, record->devices.disk);
    add_device(&sample, record->devices.memories);
    return sample;
}

void activity_start(struct activity *activity, struct activity_sample sample)
{
    activity->last = sample;
    activity->since = sample.at;
}

void activity_add(struct activity *activity, struct activity_sample sample)
{
    double passed = sample.at - activity->last.at;
    /* If the host does not count CPU time, assume that the container is at work. */
    double used = sample.cpu_seconds < 0 ? passed : sample.cpu_seconds - activity->last.cpu_seconds;
    /* The first half second is ignored: what a call started always uses a little CPU as it settles. */
    if (used > 0 && sample.at > activity->since + 0.5)
        activity->ran_at = sample.at;
    /* If nothing has run, the disk is only writing out what a call left. */
    bool disk_used = sample.disk_is_busy || sample.sectors != activity->last.sectors;
    if (disk_used && activity->ran_at > activity->last.at - COMMIT_SECONDS)
        activity->disk_at = sample.at;
    activity->excess = fmax(0, fmin(BURST_SECONDS, activity->excess + used - TICKING_SHARE * passed));
    activity->computing = activity->excess >= BURST_SECONDS || (activity->computing && activity->excess > 0);
    activity->last = sample;
}

bool activity_is_work(const struct activity *activity)
{
    return activity->computing ||
           (activity->disk_at > 0 && activity->last.at < activity->disk_at + COMMIT_SECONDS);
}

bool activity_is_quiet(const struct activity *activity)
{
    double now = activity->last.at;
    return !activity_is_work(activity) && activity->excess <= 0 &&
           (now >= activity->since + COMMIT_SECONDS ||
            now >= fmax(activity->since, activity->ran_at) + STILL_SECONDS);
}
