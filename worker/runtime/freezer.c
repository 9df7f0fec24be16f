#include "worker/runtime/freezer.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/container.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#define FREEZE_SECONDS 30
#define POLL_MICROSECONDS 200

/* If this fails, the time counts against the guest's commands. That is no reason to leave them frozen. */
static void tell_guest(const char *scope_id, double seconds)
{
    int64_t total = 0;
    AUTO_CLOSE int fd = open(RECORD_PATH(scope_id, "socket/" GUEST_FROZEN_NAME),
                             O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    (void)!pread(fd, &total, sizeof total, 0);
    total += (int64_t)(seconds * 1e6);
    (void)!pwrite(fd, &total, sizeof total, 0);
}

/* It has left the job's process group before it speaks, so whatever kills the job spares it. */
static _Noreturn void watch(const char *scope_id, int lifeline, int control)
{
    char byte = 0;
    double frozen_at = loop_now();
    if (setsid() < 0 || dup2(lifeline, STDIN_FILENO) < 0 || dup2(control, STDOUT_FILENO) < 0 ||
        close_range(STDERR_FILENO, ~0U, 0) || write(STDIN_FILENO, &byte, 1) != 1)
        _exit(1);
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
        continue;
    tell_guest(scope_id, loop_now() - frozen_at);
    _exit(cgroup_set_frozen(STDOUT_FILENO, false) ? 1 : 0);
}

static int start_watchdog(struct freezer *freezer, const char *scope_id, int control, struct error *err)
{
    int ends[2];
    char byte;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(err, "start a watchdog");
    AUTO_CLOSE int ours = ends[0];
    pid_t pid = fork();
    if (!pid)
        watch(scope_id, ends[1], control);
    close(ends[1]);
    if (pid < 0 || read(ours, &byte, 1) != 1)
        return fail_errno(err, "start a watchdog");
    *freezer = (struct freezer){pid, TAKE_FD(ours)};
    return 0;
}

int freezer_freeze(struct freezer *freezer, const struct record *record, struct error *err)
{
    AUTO_CLOSE int pidfd = record ? container_watch(record) : -1;
    if (pidfd < 0)
        return 0;
    pid_t pid = record->pid;
    /* The watchdog shares the lock, so that of a killed job cannot thaw what the next job froze. */
    AUTO_CLOSE int control = cgroup_open_freezer(pid);
    if (control < 0 || flock(control, LOCK_EX))
        return fail_errno(err, "open the sandbox's cgroup freezer");
    if (start_watchdog(freezer, record->scope_id, control, err))
        return -1;
    for (long waited = 0; waited < FREEZE_SECONDS * 1000000L; waited += POLL_MICROSECONDS) {
        if (cgroup_set_frozen(control, true))
            return fail_errno(err, "freeze the sandbox");
        if (cgroup_is_frozen(pid))
            return 0;
        usleep(POLL_MICROSECONDS);
    }
    return fail(err, "conflict", "The sandbox could not be held still within %d s. Stop it, and try again.",
                FREEZE_SECONDS);
}

void freezer_thaw(struct freezer *freezer)
{
    if (!freezer->watchdog)
        return;
    close(freezer->lifeline);
    waitpid(freezer->watchdog, NULL, 0);
    *freezer = (struct freezer){0};
}
