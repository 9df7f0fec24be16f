#include "worker/inotify.h"

#include "paddock/file.h"
#include "paddock/memory.h"
#include "worker/job.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/param.h>

#define HOST_SHARE 4 /* where the host's limit is low */

static const struct {
    const char *path;
    long most;
} limits[] = {{"/proc/sys/user/max_inotify_instances", 128}, {"/proc/sys/user/max_inotify_watches", 131072}};

/* Those files show the limits of whichever user namespace opens them. */
static int set_limits(void *arg, json_t *result, struct error *err)
{
    long shares[COUNT(limits)];
    for (size_t i = 0; i < COUNT(limits); i++) {
        AUTO_FREE char *text = file_load(limits[i].path, err);
        if (!text)
            return -1;
        shares[i] = MIN(limits[i].most, strtol(text, NULL, 10) / HOST_SHARE);
    }
    AUTO_CLOSE int namespace = open(PATH("/proc/%d/ns/user", *(pid_t *)arg), O_RDONLY | O_CLOEXEC);
    if (namespace < 0 || setns(namespace, CLONE_NEWUSER))
        return fail_errno(err, "enter the sandbox's user namespace");
    for (size_t i = 0; i < COUNT(limits); i++) {
        AUTO_CLOSE int fd = open(limits[i].path, O_WRONLY | O_CLOEXEC);
        if (fd < 0 || dprintf(fd, "%ld", shares[i]) < 0)
            return fail_errno(err, "write %s", limits[i].path);
    }
    return 0;
}

int inotify_limit(pid_t pid, struct error *err)
{
    json_t *result = job_wait(set_limits, &pid, err);
    json_decref(result);
    return result ? 0 : -1;
}
