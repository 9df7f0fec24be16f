#include "worker/runtime/cgroup.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define THREADS_LOOKED_AT 256

static const struct {
    const char *item, *controller, *member, *v1_file, *v2_file;
} limits[] = {
    {"memory", "memory", "limit", "memory.limit_in_bytes", "memory.max"},
    {"swap", "memory", "swap", "memory.memsw.limit_in_bytes", "memory.swap.max"},
    {"cpu", "cpu", "quota", "cpu.cfs_quota_us", "cpu.max"},
    {"pids", "pids", "limit", "pids.max", "pids.max"},
};

bool cgroup_is_v2(void)
{
    static int known = -1;
    if (known < 0)
        known = !access(CGROUP_MOUNT "/cgroup.controllers", F_OK);
    return known;
}

char *cgroup_load(const char *folder, const char *v1_name, const char *v2_name)
{
    struct error ignored;
    return folder ? file_load(PATH("%s/%s", folder, cgroup_is_v2() ? v2_name : v1_name), &ignored) : NULL;
}

long long cgroup_number_after(const char *text, const char *label, long long otherwise)
{
    const char *found = text ? strstr(text, label) : NULL;
    return found ? strtoll(found + strlen(label), NULL, 10) : otherwise;
}

static bool lists(char *words, const char *word)
{
    for (const char *next; (next = strsep(&words, ", \n"));)
        if (!strcmp(next, word))
            return true;
    return false;
}

bool cgroup_has_controller(const char *controller)
{
    struct error err;
    if (!cgroup_is_v2())
        return !access(PATH(CGROUP_MOUNT "/%s/cgroup.procs", controller), F_OK);
    AUTO_FREE char *enabled = file_load(CGROUP_MOUNT "/cgroup.controllers", &err);
    return lists(enabled, controller);
}

/* The path of a file of the process's cgroup, to be freed. It is empty if there is no such cgroup. */
static char *locate(pid_t pid, const char *controller, const char *file)
{
    struct error err;
    bool v2 = cgroup_is_v2();
    AUTO_FREE char *table = file_load(PATH("/proc/%d/cgroup", pid), &err);
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && (v2 ? !*controllers : lists(controllers, controller)))
            return xprintf(CGROUP_MOUNT "/%s%s/%s", v2 ? "" : controller, line, file);
    }
    return xstrdup("");
}

bool cgroup_counts_swap(void)
{
    AUTO_FREE char *own =
        locate(getpid(), "memory", cgroup_is_v2() ? "memory.swap.max" : "memory.memsw.limit_in_bytes");
    /* The root of a v2 hierarchy has no limits to look at. */
    AUTO_FREE char *any = locate(getpid(), "memory", "memory.max");
    return !access(own, F_OK) || (cgroup_is_v2() && access(any, F_OK));
}

bool cgroup_holds(pid_t pid, const char *name)
{
    struct error err;
    AUTO_FREE char *table = file_load(PATH("/proc/%d/cgroup", pid), &err);
    return table && strstr(table, name);
}

int cgroup_verify(pid_t pid, const json_t *resources, struct error *err)
{
    bool v2 = cgroup_is_v2();
    for (size_t i = 0; i < COUNT(limits); i++) {
        json_int_t wanted = json_int(json_get(resources, limits[i].controller), limits[i].member);
        if (!wanted)
            continue;
        AUTO_FREE char *path = locate(pid, limits[i].controller, v2 ? limits[i].v2_file : limits[i].v1_file);
        AUTO_FREE char *text = file_load(path, err);
        char *end = text;
        long long found = text ? strtoll(text, &end, 10) : 0;
        if (end == text || found < 0 || found > wanted)
            return fail(err, "internal",
                        "the %s limit is not enforced; give the worker that cgroup controller, or --waive %s",
                        limits[i].item, limits[i].item);
    }
    return 0;
}

char *cgroup_processes(pid_t pid, struct error *err)
{
    AUTO_FREE char *path = locate(pid, "freezer", "cgroup.procs");
    return file_load(path, err);
}

json_t *cgroup_oom_file(pid_t pid)
{
    AUTO_FREE char *path = locate(pid, "memory", cgroup_is_v2() ? "memory.events" : "memory.oom_control");
    return json_from_bytes(path, strlen(path));
}

char *cgroup_folder(pid_t pid, const char *controller, const char *name)
{
    AUTO_FREE char *path = locate(pid, controller, "");
    return strstr(path, name) ? TAKE(path) : NULL;
}

int cgroup_open_pids(pid_t pid, const char *name)
{
    AUTO_FREE char *path = cgroup_folder(pid, "pids", name);
    return path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

double cgroup_cpu_seconds(pid_t pid)
{
    AUTO_FREE char *folder = locate(pid, "cpuacct", "");
    return *folder ? cgroup_cpu_seconds_in(folder) : -1;
}

double cgroup_cpu_seconds_in(const char *folder)
{
    bool v2 = cgroup_is_v2();
    AUTO_FREE char *text = cgroup_load(folder, "cpuacct.usage", "cpu.stat");
    long long used = cgroup_number_after(text, v2 ? "usage_usec " : "", -1);
    return used < 0 ? -1 : (double)used / (v2 ? 1e6 : 1e9);
}

bool cgroup_thread_is_runnable(pid_t thread)
{
    struct error ignored;
    /* Not `stat`, which waits while the thread is in an exec. The kernel escapes a newline in its name. */
    AUTO_FREE char *status = file_load(PATH("/proc/%d/task/%d/status", thread, thread), &ignored);
    return status && (strstr(status, "\nState:\tR") || strstr(status, "\nState:\tD"));
}

bool cgroup_has_runnable(pid_t pid)
{
    struct error err;
    AUTO_FREE char *path = locate(pid, "freezer", cgroup_is_v2() ? "cgroup.threads" : "tasks");
    AUTO_FREE char *threads = file_load(path, &err);
    char *next = threads;
    for (long count = 0, id; next && count < THREADS_LOOKED_AT && (id = strtol(next, &next, 10)); count++)
        if (cgroup_thread_is_runnable((pid_t)id))
            return true;
    return false;
}

void cgroup_kill_listed(char *pids, pid_t spared)
{
    for (long pid; pids && (pid = strtol(pids, &pids, 10)) > 0;)
        if (pid != spared)
            kill((pid_t)pid, SIGKILL);
}

static bool clear(const char *folder)
{
    AUTO_FREE char *pids = cgroup_load(folder, "cgroup.procs", "cgroup.procs");
    cgroup_kill_listed(pids, 0);
    AUTO_CLOSE int control = open(PATH("%s/freezer.state", folder), O_WRONLY | O_CLOEXEC);
    if (control >= 0) /* on v1, a frozen process does not die */
        cgroup_set_frozen(control, false);
    return !rmdir(folder) || errno == ENOENT;
}

static bool clear_below(const char *folder, const char *name)
{
    DIR *children = opendir(folder);
    bool cleared = true;
    if (!children)
        return true;
    for (const struct dirent *child; (child = readdir(children));) {
        if (child->d_type != DT_DIR || child->d_name[0] == '.')
            continue;
        AUTO_FREE char *path = xprintf("%s/%s", folder, child->d_name);
        cleared &= strcmp(child->d_name, name) ? clear_below(path, name) : clear(path);
    }
    closedir(children);
    return cleared;
}

bool cgroup_clear(const char *name)
{
    return clear_below(CGROUP_MOUNT, name);
}

int cgroup_open_freezer(pid_t pid)
{
    AUTO_FREE char *path = locate(pid, "freezer", cgroup_is_v2() ? "cgroup.freeze" : "freezer.state");
    return open(path, O_WRONLY | O_CLOEXEC);
}

int cgroup_set_frozen(int control, bool frozen)
{
    const char *state = cgroup_is_v2() ? (frozen ? "1" : "0") : (frozen ? "FROZEN" : "THAWED");
    return file_write_all(control, state, strlen(state));
}

bool cgroup_is_frozen(pid_t pid)
{
    struct error err;
    AUTO_FREE char *path = locate(pid, "freezer", cgroup_is_v2() ? "cgroup.events" : "freezer.state");
    AUTO_FREE char *state = file_load(path, &err);
    return state && strstr(state, cgroup_is_v2() ? "frozen 1" : "FROZEN");
}
