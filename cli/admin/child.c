#include "cli/admin/child.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/process.h"

#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN_LIMIT 8
#define LOG_LIMIT (256 * MIB)
#define STOP_SECONDS 60
#define FOLDER_FD 3

static const char *directory;
static struct child *children[CHILDREN_LIMIT]; /* those that should be running */
static volatile sig_atomic_t interrupted;

/* SIGCHLD is caught only so that it cuts a wait short. */
static void on_signal(int number)
{
    if (number != SIGCHLD)
        interrupted = true;
}

void child_supervise(const char *dir)
{
    static const int caught[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
    directory = dir;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    bool under_nohup = signal(SIGHUP, SIG_IGN) == SIG_IGN;
    for (size_t i = 0; i < COUNT(caught); i++)
        if (caught[i] != SIGHUP || !under_nohup)
            sigaction(caught[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool child_interrupted(void)
{
    return interrupted;
}

char *child_sibling(const char *program)
{
    AUTO_FREE char *self = must(realpath("/proc/self/exe", NULL));
    return xprintf("%s/%s", dirname(self), program);
}

/* Replaces the first `old` in the table of children. */
static void swap_entry(const struct child *old, struct child *new)
{
    for (size_t i = 0; i < CHILDREN_LIMIT; i++) {
        if (children[i] == old) {
            children[i] = new;
            return;
        }
    }
}

static void set_environment(const struct child *child)
{
    static const char *const secrets[] = {"PADDOCK_DATABASE_URL",
                                          "PADDOCK_ENROLMENT_TOKEN",
                                          "PADDOCK_KEY",
                                          "PADDOCK_OPERATOR_KEY",
                                          "PADDOCK_SEALING_KEY",
                                          "PADDOCK_WORKER_KEY",
                                          "PADDOCK_STORE_ACCESS_KEY",
                                          "PADDOCK_STORE_SECRET_KEY",
                                          "PADDOCK_STORE_SESSION_TOKEN",
                                          "PADDOCK_URL",
                                          "PGPASSWORD"};
    for (size_t i = 0; i < COUNT(secrets); i++)
        unsetenv(secrets[i]);
    const char *name;
    json_t *value;
    json_object_foreach (child->env, name, value)
        setenv(name, json_string_value(value), 1);
}

/* Returns only on failure. */
static int execute(const struct child *child, int log, pid_t parent, struct error *err)
{
    /* In a session of its own it misses a terminal's Ctrl-C, so that we choose the order of stopping. */
    if (setsid() < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 ||
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return fail_errno(err, "set up %s", child->name);
    if (child->folder && (dup2(open(child->folder, O_PATH | O_DIRECTORY), FOLDER_FD) < 0 || chdir("/")))
        return fail_errno(err, "open %s", child->folder);
    if (child->user && process_become(child->user, err))
        return -1;
    signal(SIGPIPE, SIG_DFL);
    if (prctl(PR_SET_PDEATHSIG, child->stop_signal) || getppid() != parent)
        return fail(err, "internal", "paddock dev has gone");
    set_environment(child);

    const char **argv = xcalloc((json_array_size(child->argv) + 1) * sizeof *argv);
    for (size_t i = 0; i < json_array_size(child->argv); i++)
        argv[i] = json_string_value(json_array_get(child->argv, i));
    execv(argv[0], (char *const *)argv);
    return fail_errno(err, "run %s", argv[0]);
}

/* A stop signal that came before the child's exec would go to our own handler, and be lost. So it is held
 * back until the child has dropped that handler. */
static pid_t fork_stoppable(int stop_signal)
{
    sigset_t held, before;
    sigemptyset(&held);
    sigaddset(&held, stop_signal);
    sigprocmask(SIG_BLOCK, &held, &before);
    pid_t pid = fork();
    if (!pid)
        signal(stop_signal, SIG_DFL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

static int spawn(struct child *child, struct error *err)
{
    const char *log_path = PATH("%s/%s.log", directory, child->name);
    AUTO_CLOSE int log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (log >= 0)
        child->log_start = lseek(log, 0, SEEK_END);
    pid_t parent = getpid(), pid = log < 0 ? -1 : fork_stoppable(child->stop_signal);
    if (pid < 0)
        return fail_errno(err, "start %s, logging to %s", child->name, log_path);
    if (!pid) {
        execute(child, log, parent, err);
        fprintf(stderr, "%s\n", err->detail);
        _exit(127);
    }
    child->pid = pid;
    child->started_at = loop_now();
    AUTO_FREE char *text = xprintf("%d\n", pid);
    return file_save(PATH("%s/%s.pid", directory, child->name), text, 0644, err);
}

int child_start(struct child *child, struct error *err)
{
    swap_entry(NULL, child);
    return spawn(child, err);
}

/* Fills `err` with how the child ended and the last that it logged. */
static int describe_end(const struct child *child, struct error *err)
{
    const char *path = PATH("%s/%s.log", directory, child->name);
    AUTO_CLOSE int log = open(path, O_RDONLY | O_CLOEXEC);
    char tail[420] = "";
    off_t from = lseek(log, 0, SEEK_END) - (off_t)sizeof tail + 1;
    if (pread(log, tail, sizeof tail - 1, from > child->log_start ? from : child->log_start) < 0)
        tail[0] = '\0';
    return fail(err, "internal", "%s %s %d (see %s): %s", child->name,
                WIFSIGNALED(child->status) ? "was ended by signal" : "exited with",
                WIFSIGNALED(child->status) ? WTERMSIG(child->status) : WEXITSTATUS(child->status), path,
                options_trim(tail));
}

static void note_end(struct child *child, int status)
{
    child->pid = 0;
    child->status = status;
    unlink(PATH("%s/%s.pid", directory, child->name));
    /* A child that keeps exiting soon after it starts is restarted less and less often. */
    bool gave_up = WIFEXITED(status) && loop_now() - child->started_at < 5;
    child->delay = gave_up ? fmin(child->delay * 2 + 0.1, 5) : 0;
    child->restart_at = loop_now() + child->delay;
}

/* Collects the dead, orphans too; if there are none, waits a while for a signal. */
static void reap(int milliseconds)
{
    int status;
    pid_t pid = waitpid(-1, &status, WNOHANG);
    if (pid <= 0) {
        poll(NULL, 0, milliseconds);
        pid = waitpid(-1, &status, WNOHANG);
    }
    for (; pid > 0; pid = waitpid(-1, &status, WNOHANG))
        for (size_t i = 0; i < CHILDREN_LIMIT; i++)
            if (children[i] && children[i]->pid == pid)
                note_end(children[i], status);
}

int child_finish(struct child *child, double seconds, struct error *err)
{
    for (double deadline = loop_now() + seconds; child->pid; reap(child->pid ? 50 : 0))
        if (loop_now() > deadline)
            kill(child->pid, SIGKILL);
    swap_entry(child, NULL);
    return child->status ? describe_end(child, err) : 0;
}

int child_stop(struct child *child, struct error *err)
{
    if (child->pid)
        kill(child->pid, child->stop_signal);
    else
        child->status = 0;
    int result = child_finish(child, STOP_SECONDS, err);
    /* A child that has only just started has no handler yet, so dying of the signal is a clean stop too. */
    return WIFSIGNALED(child->status) && WTERMSIG(child->status) == child->stop_signal ? 0 : result;
}

void child_free(struct child *child)
{
    swap_entry(child, NULL);
    json_decref(TAKE(child->argv));
    json_decref(TAKE(child->env));
}

int child_pause(double deadline, struct error *err)
{
    reap(20);
    if (interrupted)
        return fail(err, "internal", "interrupted");
    for (size_t i = 0; i < CHILDREN_LIMIT; i++)
        if (children[i] && !children[i]->pid)
            return describe_end(children[i], err);
    return loop_now() > deadline
               ? fail(err, "internal", "the stack did not become ready in time: %s", err->detail)
               : 0;
}

static void tend(struct child *child)
{
    struct error err;
    struct stat log;
    const char *path = PATH("%s/%s.log", directory, child->name);
    if (!stat(path, &log) && log.st_size > (off_t)LOG_LIMIT && !truncate(path, 0))
        child->log_start = 0;
    if (child->pid || loop_now() < child->restart_at)
        return;
    describe_end(child, &err);
    fprintf(stderr, "paddock: restarting: %s\n", err.detail);
    if (spawn(child, &err)) {
        fprintf(stderr, "paddock: %s\n", err.detail);
        child->restart_at = loop_now() + 5;
    }
}

void child_keep_running(void)
{
    for (; !interrupted; reap(200))
        for (size_t i = 0; i < CHILDREN_LIMIT; i++)
            if (children[i])
                tend(children[i]);
}
