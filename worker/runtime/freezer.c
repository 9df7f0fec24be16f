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
/* A link whose text is the time at which it fell asleep. It is made and removed only under the freezer's
 * lock. */
#define ASLEEP(scope_id) RECORD_PATH(scope_id, "asleep")

static bool is_asleep(const char *scope_id)
{
    return !faccessat(AT_FDCWD, ASLEEP(scope_id), F_OK, AT_SYMLINK_NOFOLLOW);
}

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

/* The watchdog, which thaws the sandbox when the job closes `lifeline` or dies. It leaves the job's process
 * group before it says that it is ready, so killing the job does not kill it. */
static _Noreturn void watch(const char *scope_id, int lifeline, int control)
{
    char byte = 0;
    double frozen_at = loop_now();
    if (setsid() < 0 || dup2(lifeline, STDIN_FILENO) < 0 || dup2(control, STDOUT_FILENO) < 0 ||
        close_range(STDERR_FILENO, ~0U, 0) || write(STDIN_FILENO, &byte, 1) != 1)
        _exit(1);
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
        continue;
    if (is_asleep(scope_id))
        _exit(0);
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
    /* The watchdog inherits this lock. The next job therefore waits until a killed job's watchdog has thawed
     * the sandbox, and only then freezes it. */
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

/* -1 with EWOULDBLOCK while a job's watchdog has the lock. */
static int take_control(const struct record *record)
{
    AUTO_CLOSE int pidfd = container_watch(record);
    AUTO_CLOSE int control = pidfd < 0 ? -1 : cgroup_open_freezer(record->pid);
    if (pidfd < 0)
        errno = ESRCH;
    return control < 0 || flock(control, LOCK_EX | LOCK_NB) ? -1 : TAKE_FD(control);
}

int freezer_sleep(const struct record *record, struct error *err)
{
    AUTO_CLOSE int control = take_control(record);
    if (control < 0)
        return errno == EWOULDBLOCK ? 0 : fail_errno(err, "open the sandbox's cgroup freezer");
    /* A link this short needs no block, so a full disk does not stand in its way. */
    if (symlink(PATH("%.6f", loop_now()), ASLEEP(record->scope_id)) || cgroup_set_frozen(control, true))
        return fail_errno(err, "put the sandbox to sleep");
    return 1;
}

bool freezer_wake(const struct record *record)
{
    char since[32] = "";
    AUTO_CLOSE int control = take_control(record);
    if (control < 0)
        return false;
    if (readlink(ASLEEP(record->scope_id), since, sizeof since - 1) > 0) {
        if (unlink(ASLEEP(record->scope_id)))
            return false;
        tell_guest(record->scope_id, loop_now() - strtod(since, NULL));
    }
    return !cgroup_set_frozen(control, false);
}

bool freezer_adopt(const struct record *record)
{
    AUTO_CLOSE int pidfd = container_watch(record);
    AUTO_CLOSE int control = pidfd < 0 ? -1 : cgroup_open_freezer(record->pid);
    bool asleep = is_asleep(record->scope_id);
    return control >= 0 && !cgroup_set_frozen(control, asleep) && asleep;
}
