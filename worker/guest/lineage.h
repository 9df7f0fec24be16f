/* Finds the descendants of a command, however they daemonize. Each command gets a tag, which its processes
 * inherit as their hard limit on resident memory. Linux does not enforce that limit, and gVisor also passes
 * it on to children. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#define LINEAGE_LIMIT RLIMIT_RSS

/* The tag for a new command. */
rlim_t lineage_new(const char *id);
/* Whether one of the recent commands had this id. */
bool lineage_knows(const char *id);
/* The id of the recent command that had this tag, or NULL. */
const char *lineage_recent_id(rlim_t tag);
/* 0 if there is no such process. */
rlim_t lineage_tag_of(pid_t pid);
/* Kills each process that has the tag or is in the session. Returns how many there were, dead ones included.
 */
int lineage_kill(rlim_t tag, pid_t session);
