/* The part of sudo that runs as root, in a session of its own. It has the same privileges as any root
 * command. The listener has allowed its client all of those, so the request is not restricted here. */
#include "worker/guest/sudo.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/sudo_socket.h"

#include <argz.h>
#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CLIENT STDIN_FILENO

struct program {
    int fds[SUDO_DESCRIPTORS];
    json_int_t uid, gid, umask, ignored;
    json_t *groups;
    int terminal; /* whether its standard input is to be its controlling terminal */
    char **argv, **envp;
};

static int parse(const struct frame *request, struct program *program, struct error *err)
{
    json_int_t argc;
    const char *strings = (const char *)request->data;
    if (json_parse(request->head, "the request", err, "{s:I,s:I,s:o,s:I,s:I,s:I,s:b}", "uid", &program->uid,
                   "gid", &program->gid, "groups", &program->groups, "umask", &program->umask, "ignored",
                   &program->ignored, "argc", &argc, "terminal", &program->terminal))
        return -1;
    size_t count = request->size && !strings[request->size - 1] ? argz_count(strings, request->size) : 0;
    if (argc < 1 || (size_t)argc > count)
        return fail(err, "invalid_request", "the request names no program");
    /* One array holds both lists, with a NULL after each. */
    program->argv = (char **)xcalloc((count + 2) * sizeof *program->argv);
    argz_extract(strings, request->size, program->argv);
    program->envp = program->argv + argc + 1;
    memmove((void *)program->envp, (void *)(program->argv + argc), (count - argc) * sizeof *program->argv);
    program->argv[argc] = NULL;
    return 0;
}

static int become_user(const struct program *program)
{
    size_t count = json_array_size(program->groups);
    AUTO_FREE gid_t *groups = xcalloc((count + 1) * sizeof *groups);
    for (size_t i = 0; i < count; i++)
        groups[i] = json_integer_value(json_array_get(program->groups, i));
    return setgroups(count, groups) || setgid(program->gid) || setuid(program->uid) ? -1 : 0;
}

/* Returns the step that failed, or NULL. The program has a process group apart from the monitor's, or the
 * kernel would not let Ctrl-Z stop it. */
static const char *prepare(const struct program *program)
{
    sigset_t none;
    for (int fd = 0; fd < 3; fd++)
        if (dup2(program->fds[fd], fd) < 0)
            return "connect its output";
    if (setpgid(0, 0) ||
        (program->terminal && (tcsetpgrp(STDIN_FILENO, getpid()) || fchown(STDIN_FILENO, program->uid, -1))))
        return "take the terminal";
    if (fchdir(program->fds[3]))
        return "enter the working directory";
    if (become_user(program))
        return "change user";
    umask(program->umask);
    for (int number = 1; number < 32; number++)
        if (program->ignored >> number & 1)
            signal(number, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return NULL;
}

static _Noreturn void run(const struct program *program)
{
    const char *step = prepare(program), *name = program->argv[0];
    if (step) {
        fprintf(stderr, "sudo: unable to %s: %s\n", step, strerror(errno));
        _exit(1);
    }
    environ = program->envp;
    execvp(name, program->argv);
    fprintf(stderr, "sudo: %s: %s\n", name, errno == ENOENT ? "command not found" : strerror(errno));
    _exit(1);
}

/* Takes the head. */
static int tell(json_t *head)
{
    struct error err;
    json_auto_t *owned = head;
    return frame_write(CLIENT, owned, NULL, 0, &err);
}

/* Returns false once the client is gone. A signal that the program sent, as `sudo pkill -f NAME` does to its
 * own client, is not sent back. */
static bool pass_signal(pid_t child)
{
    struct error err;
    AUTO_FRAME struct frame frame = {0};
    if (frame_read(CLIENT, KIB, &frame, &err) < 1)
        return false;
    pid_t sender = (pid_t)json_int(frame.head, "sender");
    if (!sender || getsid(sender) != getpid())
        kill(-child, (int)json_int(frame.head, "signal"));
    return true;
}

static void supervise(pid_t child, int children)
{
    struct pollfd waits[] = {{.fd = CLIENT, .events = POLLIN}, {.fd = children, .events = POLLIN}};
    while (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1)) > 0) {
        struct signalfd_siginfo ignored;
        int status;
        if (waits[1].revents && read(children, &ignored, sizeof ignored) > 0 &&
            waitpid(child, &status, WNOHANG | WUNTRACED) == child) {
            tell(json_pack("{s:i}", "status", status));
            if (!WIFSTOPPED(status))
                return;
        }
        if (waits[0].revents && !pass_signal(child))
            break;
    }
    /* The client has died, probably of a SIGKILL, which it could not pass on. */
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
}

static int start(const struct program *program, struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    AUTO_CLOSE int children = signalfd(-1, &signals, SFD_CLOEXEC);
    if (children < 0 || (program->terminal && ioctl(program->fds[0], TIOCSCTTY, 0)))
        return fail_errno(err, "start a session");
    pid_t child = fork();
    if (child < 0)
        return fail_errno(err, "unable to fork");
    if (!child)
        run(program);
    setpgid(child, child); /* here too, so that no signal comes before the group is there */
    supervise(child, children);
    return 0;
}

int sudo_monitor_main(void)
{
    struct error err;
    struct program program = {0};
    AUTO_FRAME struct frame request = {0};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (tell(json_object()) || sudo_socket_receive(CLIENT, program.fds, SUDO_DESCRIPTORS, NULL) ||
        frame_read(CLIENT, GUEST_FRAME_MAX, &request, &err) < 1)
        return 1;
    bool failed = parse(&request, &program, &err) || start(&program, &err);
    if (failed) {
        dprintf(program.fds[STDERR_FILENO], "sudo: %s\n", err.detail);
        tell(json_pack("{s:i}", "status", W_EXITCODE(1, 0)));
    }
    free((void *)program.argv);
    return failed;
}
