#include "worker/guest/spawn.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "worker/guest/lineage.h"
#include "worker/guest/terminal.h"
#include "worker/guest/user.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The child shares the guest's memory until it execs, so all that it needs is made beforehand. */
struct plan {
    struct user user;
    const char **argv; /* with a free slot before it, for running a script through the shell */
    char **envp;
    const char *path, *cwd;
    rlim_t tag;
    bool terminal, prefer_bash;
    int stdio[3]; /* -1 keeps the guest's /dev/null */

    const char *failed_step;
    int failure;
};

static void exec_file(const struct plan *plan, const char *file)
{
    execve(file, (char *const *)plan->argv, plan->envp);
    if (errno != ENOEXEC)
        return;
    const char *name = plan->argv[0];
    plan->argv[-1] = "/bin/sh";
    plan->argv[0] = file;
    execve("/bin/sh", (char *const *)plan->argv - 1, plan->envp);
    plan->argv[0] = name;
    errno = ENOEXEC;
}

/* As execvp, but on the command's PATH. Returns why it failed. */
static int exec_on_path(const struct plan *plan)
{
    const char *name = plan->argv[0];
    int reason = ENOENT;
    if (strchr(name, '/')) {
        exec_file(plan, name);
        return errno;
    }
    for (const char *folder = plan->path, *end = folder; *name && *end; folder = end + 1) {
        end = strchrnul(folder, ':');
        exec_file(plan, PATH("%.*s%s%s", (int)(end - folder), folder, end > folder ? "/" : "", name));
        if (errno != ENOENT && errno != ENOTDIR)
            reason = errno;
    }
    return reason;
}

/* Returns if the image has no bash that runs. The usual places come first, whatever the command's PATH is. */
static void exec_bash(struct plan *plan)
{
    const char *fallback = plan->argv[0], *path = plan->path;
    plan->argv[0] = "bash";
    plan->path = "/bin:/usr/bin:/usr/local/bin";
    exec_on_path(plan);
    plan->path = path;
    exec_on_path(plan);
    plan->argv[0] = fallback;
}

/* Returns the step that failed, or NULL. */
static const char *prepare_child(const struct plan *plan)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    for (int fd = 0; fd < 3; fd++)
        if (plan->stdio[fd] >= 0 && dup2(plan->stdio[fd], fd) < 0)
            return "connect its output";
    if (setsid() < 0 || (plan->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0)))
        return "start its session";
    /* While privileged, so that no chmod can keep later commands from starting. */
    if (chdir("/workspace"))
        return "enter /workspace";
    if (setrlimit(LINEAGE_LIMIT, &(struct rlimit){plan->tag, plan->tag}))
        return "take its tag";
    if (user_become(&plan->user))
        return "become its user";
    const char *cwd = plan->cwd;
    bool from_home = cwd && cwd[0] == '~' && (!cwd[1] || cwd[1] == '/');
    return cwd && chdir(from_home ? PATH("%s%s", plan->user.home, cwd + 1) : cwd)
               ? "enter its working directory"
               : NULL;
}

static int run_child(void *arg)
{
    struct plan *plan = arg;
    if ((plan->failed_step = prepare_child(plan))) {
        plan->failure = errno;
        return 125;
    }
    if (plan->prefer_bash)
        exec_bash(plan);
    int reason = exec_on_path(plan);
    const char *line =
        PATH("%.1000s: %s\n", plan->argv[0], reason == ENOENT ? "not found" : strerror(reason));
    return file_write_all(STDERR_FILENO, line, strlen(line)) || reason != ENOENT ? 126 : 127;
}

int spawn_resize(int terminal, const json_t *size, struct error *err)
{
    struct winsize window = {.ws_col = json_int(size, "cols"), .ws_row = json_int(size, "rows")};
    return ioctl(terminal, TIOCSWINSZ, &window) ? fail_errno(err, "resize the terminal") : 0;
}

static int open_terminal(struct plan *plan, const json_t *size, struct spawned *spawned, struct error *err)
{
    if ((spawned->out = terminal_open(&plan->stdio[0])) < 0)
        return fail_errno(err, "open a terminal");
    plan->stdio[1] = fcntl(plan->stdio[0], F_DUPFD_CLOEXEC, 0);
    plan->stdio[2] = fcntl(plan->stdio[0], F_DUPFD_CLOEXEC, 0);
    spawned->in = fcntl(spawned->out, F_DUPFD_CLOEXEC, 0);
    if (plan->stdio[2] < 0 || spawned->in < 0 || fchown(plan->stdio[0], plan->user.uid, -1))
        return fail_errno(err, "open a terminal");
    return spawn_resize(spawned->out, size, err);
}

static int open_pipe(struct plan *plan, int fd, int *ours, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return fail_errno(err, "make a pipe");
    plan->stdio[fd] = ends[fd != STDIN_FILENO];
    *ours = ends[fd == STDIN_FILENO];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) ? fail_errno(err, "make a pipe") : 0;
}

static int open_pipes(struct plan *plan, bool has_input, struct spawned *spawned, struct error *err)
{
    /* Opening /dev/stderr opens the pipe again, which only its owner may do. So the user makes the pipes. */
    if (seteuid(plan->user.uid))
        return fail_errno(err, "act as the command's user");
    bool failed = (has_input && open_pipe(plan, STDIN_FILENO, &spawned->in, err)) ||
                  open_pipe(plan, STDOUT_FILENO, &spawned->out, err) ||
                  open_pipe(plan, STDERR_FILENO, &spawned->err, err);
    if (seteuid(0))
        abort();
    return failed ? -1 : 0;
}

static void add_login_variables(json_t *env, const struct user *user)
{
    struct user listed;
    struct error err;
    const char *shell = user_look_up(PATH("%u", user->uid), &listed, &err) ? user->shell : listed.shell;
    json_object_update_new(env, json_pack("{s:s,s:s,s:o,s:o}", "TERM", "xterm-256color", "LANG", "C.UTF-8",
                                          "LOGNAME", json_string_nocheck(user->name), "SHELL",
                                          json_string_nocheck(shell)));
}

/* Git refuses another user's repository, even as root, unless SUDO_UID names that user. This works in every
 * version that makes the check, and needs no file in the sandbox. */
static void add_workspace_owner(json_t *env)
{
    json_object_set_new(env, "SUDO_UID", json_sprintf("%u", user_own()->uid));
    json_object_set_new(env, "SUDO_GID", json_sprintf("%u", user_own()->gid));
}

static void make_environment(struct plan *plan, json_t *given)
{
    json_auto_t *env =
        json_pack("{s:s,s:o,s:o}", "PATH", SPAWN_DEFAULT_PATH, "HOME", json_string_nocheck(plan->user.home),
                  "USER", json_string_nocheck(plan->user.name));
    if (plan->terminal)
        add_login_variables(env, &plan->user);
    if (!plan->user.uid && user_own()->uid)
        add_workspace_owner(env);
    json_object_update(env, given);
    plan->path = json_text(given, "PATH") ? json_text(given, "PATH") : SPAWN_DEFAULT_PATH;
    plan->envp = (char **)xcalloc((json_object_size(env) + 1) * sizeof *plan->envp);
    size_t count = 0;
    for (void *at = json_object_iter(env); at; at = json_object_iter_next(env, at))
        plan->envp[count++] =
            xprintf("%s=%s", json_object_iter_key(at), json_str(env, json_object_iter_key(at)));
}

static int start(struct plan *plan, const json_t *request, pid_t *pid, struct error *err)
{
    static char stack[128 * KIB] __attribute__((aligned(16)));
    const json_t *words = json_get(request, "argv");
    AUTO_FREE const char **slots = (const char **)xcalloc((json_array_size(words) + 2) * sizeof *slots);
    plan->argv = slots + 1;
    for (size_t i = 0; i < json_array_size(words); i++)
        plan->argv[i] = json_string_value(json_array_get(words, i));
    if (!plan->argv[0])
        return fail(err, "invalid_request", "argv is empty");
    make_environment(plan, json_get(request, "env"));

    *pid = clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, plan);
    if (*pid < 0)
        fail_errno(err, "the sandbox has no room for another process; cancel some commands, or stop it");
    else if (plan->failed_step)
        fail(err, "invalid_request", "the command could not %s%s%.300s: %s", plan->failed_step,
             plan->cwd ? ", " : "", plan->cwd ? plan->cwd : "", strerror(plan->failure));
    for (char **entry = plan->envp; *entry; entry++) {
        explicit_bzero(*entry, strlen(*entry));
        free(*entry);
    }
    free((void *)plan->envp);
    return *pid < 0 || plan->failed_step ? -1 : 0;
}

int spawn_command(const json_t *request, rlim_t tag, bool has_input, struct spawned *spawned,
                  struct error *err)
{
    const json_t *size = json_get(request, "pty");
    struct plan plan = {.cwd = json_text(request, "cwd"),
                        .tag = tag,
                        .terminal = size,
                        .prefer_bash = json_flag(request, "prefer_bash"),
                        .stdio = {-1, -1, -1}};
    *spawned = (struct spawned){.in = -1, .out = -1, .err = -1};
    bool failed =
        user_find(json_text(request, "user"), &plan.user, err) ||
        (size ? open_terminal(&plan, size, spawned, err) : open_pipes(&plan, has_input, spawned, err)) ||
        start(&plan, request, &spawned->pid, err);
    prctl(PR_SET_DUMPABLE, 0); /* each change of user has reset it to the host's default */
    for (int fd = 0; fd < 3; fd++)
        memory_close_local(&plan.stdio[fd]);
    if (!failed)
        return 0;
    memory_close_local(&spawned->in);
    memory_close_local(&spawned->out);
    memory_close_local(&spawned->err);
    return -1;
}

int spawn_detached(const json_t *request, rlim_t tag, int input, struct error *err)
{
    pid_t pid;
    struct plan plan = {.tag = tag, .stdio = {input, -1, -1}};
    bool failed = user_find(json_text(request, "user"), &plan.user, err) || start(&plan, request, &pid, err);
    prctl(PR_SET_DUMPABLE, 0);
    return failed ? -1 : 0;
}
