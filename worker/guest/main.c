/* paddock-guest: PID 1 of a sandbox. It handles no signal but SIGCHLD, so no command can kill it. */
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/code/driver.h"
#include "worker/guest/command.h"
#include "worker/guest/helper.h"
#include "worker/guest/orders.h"
#include "worker/guest/relay.h"
#include "worker/guest/sudo.h"
#include "worker/guest/user.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPEN_FILES_MAX 65536

static void reap(int fd, short what, void *arg)
{
    struct signalfd_siginfo signal;
    int status;
    if (read(fd, &signal, sizeof signal) < 0)
        return;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        command_reaped(pid, status);
}

static int watch_children(struct error *err)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_SETMASK, &child, NULL);
    int fd = signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "watch for children");
    return event_add(must(event_new(loop, fd, EV_READ | EV_PERSIST, reap, NULL)), NULL);
}

/* Commands inherit none of what the host's processes had. */
static int shed_inheritance(struct error *err)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    umask(022);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(null, STDERR_FILENO) < 0 || file_close_others())
        return fail_errno(err, "close the runtime's descriptors");
    return 0;
}

/* The runtime could set these only with CAP_SYS_RESOURCE, which a worker in a container may lack. A core dump
 * would go to the host's handler. */
static int lower_limits(struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files))
        return fail_errno(err, "read a limit");
    files.rlim_cur = files.rlim_max = MIN(files.rlim_max, OPEN_FILES_MAX);
    return setrlimit(RLIMIT_NOFILE, &files) || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0})
               ? fail_errno(err, "lower a limit")
               : 0;
}

static int start(char *variable, struct error *err)
{
    json_auto_t *config = json_loads(variable, 0, NULL);
    explicit_bzero(variable, strlen(variable));
    clearenv();
    if (lower_limits(err) || user_open(config, err) || shed_inheritance(err) || helper_open(err))
        return -1;
    loop_open();
    if (watch_children(err) || proxy_relay_open(json_str(config, "capture"), err))
        return -1;
    if (!json_flag(config, "strict") && sudo_listener_open(err))
        return -1;
    orders_open(json_str(config, "token"));
    return 0;
}

int main(int argc, char **argv)
{
    if (argc && !strcmp(basename(argv[0]), "sudo"))
        return sudo_client_main(argc, argv);
    if (argc == 2 && !strcmp(argv[1], SUDO_MONITOR_FLAG))
        return sudo_monitor_main();
    if (argc == 3 && !strcmp(argv[1], DRIVER_FLAG))
        return driver_main(argv[2]);
    struct error err = {.detail =
                            "this program is started by paddock-worker, as the first process of a sandbox"};
    char *variable = getenv(GUEST_VARIABLE);
    if (getpid() == 1 && variable && !start(variable, &err))
        event_base_dispatch(loop);
    fprintf(stderr, "paddock-guest: %s\n", err.detail);
    return 1;
}
