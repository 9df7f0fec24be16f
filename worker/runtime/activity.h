/* Tells a container that is at work from one that only ticks, such as an idle server. It is at work while it
 * uses over a twentieth of a processor, or reads or writes its disks. Nothing here blocks. */
#pragma once

#include "worker/runtime/record.h"

struct activity_sample {
    double at;
    double cpu_seconds; /* negative if the host does not count them */
    long long sectors;  /* read and written */
    bool disk_is_busy;
};

/* A zeroed one has seen nothing. */
struct activity {
    struct activity_sample last;
    double since;           /* when it was last started */
    double ran_at, disk_at; /* when it was last seen to use any CPU at all, and a disk */
    double excess;          /* CPU seconds beyond ticking; they drain away */
    bool computing;
};

struct activity_sample activity_read(const struct record *record);
/* What happened before this sample is not the container's own doing, and does not count. */
void activity_start(struct activity *activity, struct activity_sample sample);
void activity_add(struct activity *activity, struct activity_sample sample);

bool activity_is_work(const struct activity *activity);
/* Whether it has been watched for long enough to be sure that it is not at work. */
bool activity_is_quiet(const struct activity *activity);
