/* What a command runs as `sudo`. It stands in for the program: it takes its signals, and stops and ends as
 * the program does. */
#include "worker/guest/sudo.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "worker/guest/sudo_request.h"
#include "worker/guest/sudo_socket.h"
#include "worker/guest/sudo_terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANSWER_MAX (16 * KIB)

struct client {
    int monitor, signals;
    bool has_terminal;
};

static int hear(int monitor, struct frame *frame, struct error *err)
{
    if (frame_read(monitor, ANSWER_MAX, frame, err) < 1)
        return fail(err, "internal", "the process that ran the command was killed");
    if (!json_get(frame->head, "error"))
        return 0;
    return fail(err, "forbidden", "%s", json_str(json_get(frame->head, "error"), "detail"));
}

/* Asks the guest for a monitor. Gives the socket that leads to it, or -1. */
static int ask(struct error *err)
{
    int ends[2];
    AUTO_FRAME struct frame answer = {0};
    AUTO_CLOSE int listener = sudo_socket_connect();
    if (listener < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(err, "unable to reach the sandbox's first process");
    AUTO_CLOSE int monitor = ends[0];
    int failed = sudo_socket_send(listener, &ends[1], 1) ? fail_errno(err, "unable to ask") : 0;
    close(ends[1]);
    return failed || hear(monitor, &answer, err) ? -1 : TAKE_FD(monitor);
}

static int catch_signals(void)
{
    static const int passed[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                 SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(passed); i++)
        sigaddset(&set, passed[i]);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

/* If this fails, the monitor has ended, and its answer says how. */
static void pass_signal(const struct client *client, int number, pid_t sender)
{
    struct error ignored;
    json_auto_t *head = json_pack("{s:i,s:i}", "signal", number, "sender", sender);
    if (client->has_terminal && (number == SIGWINCH || number == SIGCONT))
        sudo_terminal_resize();
    (void)!frame_write(client->monitor, head, NULL, 0, &ignored);
}

/* Sends the signal, and lets it have its default effect on this process. */
static void suffer(pid_t target, int number)
{
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &one, &before);
    kill(target, number);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* The program has stopped, so the client stops too. A Ctrl-Z at the program's own terminal has not reached
 * the rest of the caller's job, so then the whole group is stopped. After a SIGSTOP the client goes on,
 * because whoever sent it will send SIGCONT only to the program. */
static void stop_too(const struct client *client, int number)
{
    if (number == SIGSTOP)
        return;
    sudo_terminal_release();
    suffer(client->has_terminal ? 0 : getpid(), SIGTSTP);
    pass_signal(client, SIGCONT, 0);
}

/* Gives the program's last status, as from wait, or -1. */
static int follow(const struct client *client, struct error *err)
{
    for (;;) {
        struct signalfd_siginfo caught;
        AUTO_FRAME struct frame report = {0};
        struct pollfd waits[2 + SUDO_TERMINAL_WAITS] = {{.fd = client->monitor, .events = POLLIN},
                                                        {.fd = client->signals, .events = POLLIN}};
        int patience = sudo_terminal_prepare(waits + 2);
        if (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), patience)) < 0)
            return fail_errno(err, "wait for the command");
        if (!waits[0].revents) {
            sudo_terminal_copy(waits + 2);
            if (waits[1].revents && read(client->signals, &caught, sizeof caught) > 0)
                pass_signal(client, (int)caught.ssi_signo, (pid_t)caught.ssi_pid);
            continue;
        }
        if (hear(client->monitor, &report, err))
            return -1;
        int status = (int)json_int(report.head, "status");
        if (!WIFSTOPPED(status))
            return status;
        stop_too(client, WSTOPSIG(status));
    }
}

static int run(const struct sudo_options *options, int monitor, struct error *err)
{
    AUTO_FRAME struct frame request = {0};
    AUTO_CLOSE int folder = sudo_request_make(options, &request, err);
    int fds[SUDO_DESCRIPTORS] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, folder};
    if (folder < 0)
        return -1;
    pid_t forked = options->background ? fork() : 0;
    if (forked)
        return forked < 0 ? fail_errno(err, "unable to fork") : 0;
    if (options->background)
        setsid();
    AUTO_CLOSE int signals = catch_signals();
    struct client client = {monitor, signals, sudo_terminal_open(fds)};
    json_object_set_new(request.head, "terminal", json_boolean(client.has_terminal));
    int status = signals < 0 || sudo_socket_send(monitor, fds, COUNT(fds))
                     ? fail_errno(err, "unable to start the command")
                     : frame_write(monitor, request.head, request.data, request.size, err);
    if (!status)
        status = follow(&client, err);
    sudo_terminal_release();
    if (status < 0)
        return -1;
    if (WIFSIGNALED(status))
        suffer(getpid(), WTERMSIG(status));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int act(const struct sudo_options *options, struct error *err)
{
    if (options->action == SUDO_HELP || options->action == SUDO_VERSION)
        fputs(options->action == SUDO_HELP ? SUDO_USAGE : "Sudo version 1.9 (Paddock's own)\n", stdout);
    if (options->action == SUDO_HELP || options->action == SUDO_VERSION || options->action == SUDO_NOTHING)
        return 0;
    AUTO_CLOSE int monitor = ask(err);
    if (monitor < 0)
        return -1;
    if (options->action == SUDO_LIST)
        puts(*options->command ? *options->command : "(ALL : ALL) NOPASSWD: ALL");
    return options->action == SUDO_RUN ? run(options, monitor, err) : 0;
}

int sudo_client_main(int argc, char **argv)
{
    struct error err;
    struct sudo_options options;
    /* A socket must not take the number of a standard stream that is closed. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
            return 1;
    bool misused = sudo_options_parse(argc, argv, &options, &err);
    int code = misused ? -1 : act(&options, &err);
    if (code < 0)
        fprintf(stderr, "sudo: %s\n%s", err.detail, misused ? SUDO_USAGE : "");
    free((void *)options.assignments);
    return code < 0 ? 1 : code;
}
