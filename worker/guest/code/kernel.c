#include "worker/guest/code/kernel.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/guest/code/kernelspec.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MESSAGE_MAX (128 * MIB)
#define READ_MAX (256 * KIB)
#define RETRY_SECONDS 0.02
#define LAST_WORDS_MAX 300

enum { SHELL, IOPUB, CONTROL, DIALLED, STDIN = DIALLED, HEARTBEAT, CHANNELS };

struct channel {
    const char *port_name;
    struct sockaddr_in address;
    int reservation; /* bound but not listening, so that nothing but the kernel gets the port */
    struct bufferevent *connection;
    struct zmtp_reader reader;
};

static struct channel channels[CHANNELS] = {[SHELL] = {.port_name = "shell_port"},
                                            [IOPUB] = {.port_name = "iopub_port"},
                                            [CONTROL] = {.port_name = "control_port"},
                                            [STDIN] = {.port_name = "stdin_port"},
                                            [HEARTBEAT] = {.port_name = "hb_port"}};
static struct kernel_handlers handlers;
static const json_t *spec;
static char key[ID_SIZE], connection_file[80];
static pid_t pid;
static bool ready, probing;
static struct timer *retry;
static struct bufferevent *own_output;

static void request(struct channel *channel, const char *type, json_t *content, char id[ID_SIZE])
{
    struct evbuffer *out = bufferevent_get_output(channel->connection);
    jupyter_add_request(out, key, type, content, id);
    json_decref(content);
}

/* A kernel's output is lost until our subscription to IOPUB has taken effect, so it is probed until something
 * arrives there. It must also have answered on SHELL: it may greet a subscriber while it is still starting,
 * and still needs its connection file then. */
static void take_while_starting(const struct channel *channel)
{
    static bool answered, heard;
    probing &= channel != &channels[SHELL];
    answered |= channel == &channels[SHELL];
    heard |= channel == &channels[IOPUB];
    if (!answered || !heard)
        return;
    ready = true;
    timer_stop(retry);
    unlink(connection_file);
    handlers.on_ready();
}

/* A kernel that breaks the protocol is of no more use, and is reported when it has died. */
static void on_readable(struct bufferevent *connection, void *arg)
{
    struct channel *channel = arg;
    struct jupyter_message message;
    struct error err;
    bool was_ready = channel->reader.ready;
    int status;
    while ((status = zmtp_read(&channel->reader, bufferevent_get_input(connection), &err)) > 0) {
        if (!jupyter_parse(&channel->reader, key, &message))
            continue;
        zmtp_forget_message(&channel->reader);
        if (ready)
            handlers.on_message(&message);
        else
            take_while_starting(channel);
        json_decref(message.content);
    }
    if (status < 0)
        kill(-pid, SIGKILL);
    else if (channel == &channels[IOPUB] && channel->reader.ready && !was_ready)
        zmtp_add_part(bufferevent_get_output(connection), "\1", 1, false); /* subscribes to everything */
}

static void end_kernel(void *arg)
{
    kill(-pid, SIGKILL);
}

/* A kernel that exits closes its sockets first. It gets three seconds to finish, so that its own exit code is
 * reported. */
static void on_closed(struct bufferevent *connection, short what, void *arg)
{
    static struct timer *patience;
    if (!patience)
        timer_set(patience = timer_new(end_kernel, NULL), 3);
}

static bool dial(struct channel *channel)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&channel->address, sizeof channel->address))
        return false;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    evutil_make_socket_nonblocking(fd);
    channel->reader.limit = MESSAGE_MAX;
    channel->connection = must(bufferevent_socket_new(loop, TAKE_FD(fd), BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(channel->connection, on_readable, NULL, on_closed, channel);
    bufferevent_set_max_single_read(channel->connection, READ_MAX);
    bufferevent_enable(channel->connection, EV_READ);
    zmtp_add_greeting(bufferevent_get_output(channel->connection),
                      channel == &channels[IOPUB] ? "SUB" : "DEALER");
    return true;
}

static void approach(void *arg)
{
    char id[ID_SIZE];
    timer_set(retry, RETRY_SECONDS);
    for (int i = 0; i < DIALLED; i++)
        if (!channels[i].connection && !dial(&channels[i]))
            return;
    if (!probing && channels[SHELL].reader.ready) {
        probing = true;
        request(&channels[SHELL], "kernel_info_request", json_object(), id);
    }
}

static void keep_last_words(struct bufferevent *connection, void *arg)
{
    struct evbuffer *words = bufferevent_get_input(own_output);
    if (evbuffer_get_length(words) > LAST_WORDS_MAX)
        evbuffer_drain(words, evbuffer_get_length(words) - LAST_WORDS_MAX);
}

/* What it sent before it died still counts. */
static void read_rest(struct bufferevent *connection, bufferevent_data_cb take, void *arg)
{
    struct evbuffer *in = bufferevent_get_input(connection);
    evbuffer_unfreeze(in, false);
    for (int i = 0; i < 4096 && evbuffer_read(in, bufferevent_getfd(connection), READ_MAX) > 0; i++)
        take(connection, arg);
}

static void on_child(int number, short what, void *arg)
{
    char words[LAST_WORDS_MAX + 1] = {0};
    int status;
    if (waitpid(pid, &status, WNOHANG) != pid)
        return;
    unlink(connection_file);
    if (ready)
        read_rest(channels[IOPUB].connection, on_readable, &channels[IOPUB]);
    read_rest(own_output, keep_last_words, NULL);
    evbuffer_remove(bufferevent_get_input(own_output), words, LAST_WORDS_MAX);
    handlers.on_death(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), words);
}

/* gVisor takes SO_REUSEADDR only before a bind, and might then choose a port that is reserved already. So one
 * socket finds the port, and another keeps it. */
static int reserve_port(struct channel *channel, struct error *err)
{
    struct sockaddr *address = (struct sockaddr *)&channel->address;
    socklen_t size = sizeof channel->address;
    channel->address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int finder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int fd = channel->reservation = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (finder < 0 || fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(finder, address, size) || getsockname(finder, address, &size) || close(TAKE_FD(finder)) ||
        bind(fd, address, size))
        return fail_errno(err, "find a port for the kernel");
    return 0;
}

/* It is in memory, so a kernel starts when the disk is full, and changes nothing on it. */
static int write_connection_file(struct error *err)
{
    id_random(key);
    json_auto_t *settings = json_pack("{s:s,s:s,s:s,s:s}", "transport", "tcp", "ip", "127.0.0.1",
                                      "signature_scheme", "hmac-sha256", "key", key);
    for (int i = 0; i < CHANNELS; i++) {
        if (reserve_port(&channels[i], err))
            return -1;
        json_object_set_new(settings, channels[i].port_name,
                            json_integer(ntohs(channels[i].address.sin_port)));
    }
    snprintf(connection_file, sizeof connection_file, "/dev/shm/kernel-XXXXXX.json");
    AUTO_CLOSE int fd = mkostemps(connection_file, strlen(".json"), O_CLOEXEC);
    return fd < 0 || json_dumpfd(settings, fd, 0) ? fail_errno(err, "write the kernel's settings in /dev/shm")
                                                  : 0;
}

/* It leads a process group, which an interrupt reaches as Ctrl-C would. */
static _Noreturn void become_kernel(int output)
{
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    signal(SIGPIPE, SIG_DFL);
    if (!setpgid(0, 0) && dup2(null, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0)
        kernelspec_exec(spec, connection_file);
    dprintf(output, "%s: %s", json_string_value(json_array_get(json_get(spec, "argv"), 0)), strerror(errno));
    _exit(127);
}

int kernel_start(const json_t *its_spec, struct kernel_handlers its_handlers, struct error *err)
{
    static struct event *child;
    int output[2];
    spec = its_spec;
    handlers = its_handlers;
    if (pipe2(output, O_CLOEXEC))
        return fail_errno(err, "make a pipe");
    if (write_connection_file(err))
        return -1;
    event_add(child = must(evsignal_new(loop, SIGCHLD, on_child, NULL)), NULL);
    if ((pid = fork()) < 0) {
        fail_errno(err, "start the kernel");
        unlink(connection_file);
        return -1;
    }
    if (!pid)
        become_kernel(output[1]);
    close(output[1]);
    evutil_make_socket_nonblocking(output[0]);
    own_output = must(bufferevent_socket_new(loop, output[0], 0));
    bufferevent_setcb(own_output, keep_last_words, NULL, NULL, NULL);
    bufferevent_enable(own_output, EV_READ);
    timer_set(retry = timer_new(approach, NULL), RETRY_SECONDS);
    return 0;
}

void kernel_execute(const char *code, size_t size, bool silent, char id[ID_SIZE])
{
    request(&channels[SHELL], "execute_request",
            json_pack("{s:o,s:b,s:b,s:{},s:b,s:b}", "code", json_from_bytes(code, size), "silent", silent,
                      "store_history", !silent, "user_expressions", "allow_stdin", false, "stop_on_error",
                      false),
            id);
}

void kernel_interrupt(void)
{
    char id[ID_SIZE];
    if (json_is(spec, "interrupt_mode", "message"))
        request(&channels[CONTROL], "interrupt_request", json_object(), id);
    else
        kill(-pid, SIGINT);
}

void kernel_listen(bool wanted)
{
    if (ready)
        (wanted ? bufferevent_enable : bufferevent_disable)(channels[IOPUB].connection, EV_READ);
}
