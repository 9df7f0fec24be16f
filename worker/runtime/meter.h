/* Counts how often a sandbox runs into its limits of memory and of processes. Nothing here blocks.
 *
 * Processes have two limits: the cgroup's pids.max, and each user's RLIMIT_NPROC. The kernel counts only the
 * forks that the cgroup refuses, so its limit is normally the lower. But the guest must be able to start a
 * command that ends the others. So in a sandbox that is nearly full, the cgroup's limit is raised. Commands
 * are then held by RLIMIT_NPROC, which does not apply to the guest. */
#pragma once

#include "paddock/protocol/guest.h"
#include "worker/runtime/record.h"

#include <stdbool.h>

/* RLIMIT_NPROC is `pids` plus this. That keeps it above the cgroup's limit even for root, whose count
 * includes the guest. */
#define METER_USER_SPARE_PIDS 2
/* The raised limit is `pids` plus this: room for the guest, its helpers, and a command that ends what used up
 * the rest. */
#define METER_SPARE_PIDS (GUEST_HELPERS_MAX + 16)

struct meter_counts {
    long oom_kills, refused_forks;
};

/* Each takes a NULL meter, which counts nothing. */
struct meter *meter_open(const struct record *record);
void meter_close(struct meter *meter);
struct meter_counts meter_read(const struct meter *meter);
/* Call it before the guest is given work. `starting` is the most processes that it may be about to start. */
void meter_make_room(struct meter *meter, json_int_t pids, size_t starting);
/* Whether the sandbox is at its limit of processes now, and refusals go uncounted. */
bool meter_is_crowded(const struct meter *meter);
