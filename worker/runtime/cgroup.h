/* A sandbox's cgroups, v1 or v2. The runtime makes them and sets their limits. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"

bool cgroup_is_v2(void);
bool cgroup_has_controller(const char *controller);
/* The text of a file of the cgroup in `folder`, to be freed. NULL if it cannot be read, or `folder` is NULL.
 */
char *cgroup_load(const char *folder, const char *v1_name, const char *v2_name);
/* The number after `label` in such a text, which may be NULL. */
long long cgroup_number_after(const char *text, const char *label, long long otherwise);
/* Whether swap can be limited. */
bool cgroup_counts_swap(void);
/* Whether the name is part of the path of one of the process's cgroups. */
bool cgroup_holds(pid_t pid, const char *name);
/* Fails, naming the item, unless the process is under each limit of an OCI `resources` object. */
MUST_CHECK int cgroup_verify(pid_t pid, const json_t *resources, struct error *err);
/* The pids of the process's cgroup, one a line, to be freed; or NULL. */
char *cgroup_processes(pid_t pid, struct error *err);
/* Kills the processes of such a list, which may be NULL. `spared` is 0 for none. */
void cgroup_kill_listed(char *pids, pid_t spared);
/* The file that counts the cgroup's OOM kills, as a new string. */
json_t *cgroup_oom_file(pid_t pid);
/* The folder of the process's cgroup, to be freed, if the name is part of its path; else NULL. */
char *cgroup_folder(pid_t pid, const char *controller, const char *name);
/* The folder of the process's pids cgroup, if the name is part of its path; else -1. */
int cgroup_open_pids(pid_t pid, const char *name);
/* The CPU time that the process's cgroup has used, or -1. */
double cgroup_cpu_seconds(pid_t pid);
/* The same for the cgroup in this folder. */
double cgroup_cpu_seconds_in(const char *folder);
/* Whether it is using a processor or a disk, or waiting for one. */
bool cgroup_thread_is_runnable(pid_t thread);
/* Whether that holds for any of the first 256 threads of the process's cgroup. */
bool cgroup_has_runnable(pid_t pid);
/* Kills what is in every cgroup of this name, and removes them. False while one is left. It looks through all
 * the host's cgroups, so call it in a job. */
bool cgroup_clear(const char *name);

/* The file that freezes the process's cgroup, or -1. */
int cgroup_open_freezer(pid_t pid);
/* Asks for it through that file; gives -1 with errno set. Freezing takes a moment. */
int cgroup_set_frozen(int control, bool frozen);
bool cgroup_is_frozen(pid_t pid);
