/* Counts how often a sandbox runs into its limits of memory and of processes. Nothing here blocks.
 *
 * Two limits hold its processes. The kernel counts a refusal only by the cgroup's, so that one is normally
 * the lower. But the guest must be able to start a command that ends the others. So in a sandbox that is
 * nearly full, the cgroup's is raised, and what is left is each user's RLIMIT_NPROC, which the guest is
 * exempt from. */
#pragma once

#include "paddock/protocol/guest.h"
#include "worker/runtime/record.h"

#include <stdbool.h>

/* Beyond `pids`: a user's limit, which must lie above the cgroup's even when the guest counts as root's. */
#define METER_USER_SPARE_PIDS 2
/* Beyond `pids`: room for the guest, its helpers, and a command that ends what used up the rest. */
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
