#include "paddock/base/process.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_MS 200

static int spawn(const char *const *argv, const char *input, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input ? input : "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int failure = posix_spawnp(pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    return failure ? -1 : 0;
}

/* Returns false if it had to be killed. */
static bool await(const struct process *process, pid_t pid, int *status)
{
    AUTO_CLOSE int ended = (int)syscall(SYS_pidfd_open, pid, 0);
    int ticks = (process->seconds ? process->seconds : 60) * (1000 / TICK_MS);
    for (; ticks > 0 && poll(&(struct pollfd){.fd = ended, .events = POLLIN}, 1, TICK_MS) < 1; ticks--)
        if (process->tick)
            process->tick(process->arg);
    if (!ticks)
        kill(pid, SIGKILL);
    while (waitpid(pid, status, 0) < 0 && errno == EINTR)
        continue;
    return ticks > 0;
}

int process_run(const struct process *process, struct error *err)
{
    /* Not a pipe: a daemon that the program leaves behind would hold that open. */
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    const char *name = process->argv[0];
    pid_t pid;
    int status = -1;
    if (output < 0 || spawn(process->argv, process->input, output, &pid))
        return fail_errno(err, "run %s", name);
    if (!await(process, pid, &status))
        return fail(err, "internal", "%s took too long", name);

    AUTO_FREE char *text = file_load(PATH("/proc/self/fd/%d", output), err);
    if (!text)
        return -1;
    if (status) {
        const char *said = options_trim(text);
        size_t length = strlen(said);
        return fail(err, "internal", "%s failed: %s", name, said + (length > 450 ? length - 450 : 0));
    }
    if (process->output)
        *process->output = TAKE(text);
    return 0;
}

bool process_exists(const char *program)
{
    if (strchr(program, '/'))
        return !access(program, X_OK);
    const char *path = getenv("PATH");
    AUTO_FREE char *folders = xstrdup(path ? path : "");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (!access(PATH("%s/%s", folder, program), X_OK))
            return true;
    return false;
}

void process_extend_path(void)
{
    const char *path = getenv("PATH");
    AUTO_FREE char *longer = xprintf("%s:/usr/local/sbin:/usr/sbin:/sbin", path ? path : "/usr/bin:/bin");
    setenv("PATH", longer, 1);
}

int process_become(const char *user, struct error *err)
{
    const struct passwd *account = getpwnam(user);
    if (!account)
        return fail(err, "invalid_request", "this host has no user %s", user);
    /* A change of user makes the kernel forget the signal to send when the parent dies. */
    int death_signal = 0;
    if (prctl(PR_GET_PDEATHSIG, &death_signal) || setgroups(0, NULL) || setgid(account->pw_gid) ||
        setuid(account->pw_uid) || prctl(PR_SET_PDEATHSIG, death_signal))
        return fail_errno(err, "become the user %s", user);
    /* libpq gives up on TLS if it may not look for certificates in HOME. */
    setenv("HOME", account->pw_dir, 1);
    return 0;
}

int process_remove_tree(const char *path, struct error *err)
{
    return process_run(
        &(struct process){.argv = ARGV("rm", "-rf", "--one-file-system", "--", path), .seconds = 600}, err);
}
