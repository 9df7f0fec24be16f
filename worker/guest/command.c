#include "worker/guest/command.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/context.h"
#include "worker/guest/files/receipts.h"
#include "worker/guest/fullness.h"
#include "worker/guest/input.h"
#include "worker/guest/lineage.h"
#include "worker/guest/outbox.h"
#include "worker/guest/port_watch.h"
#include "worker/guest/proxy_link.h"
#include "worker/guest/spawn.h"
#include "worker/guest/uptime.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SWEEP_SECONDS 0.004
#define SWEEP_PATIENCE_SECONDS 2
#define TERMINAL_HOLDS (128 * KIB) /* more than a terminal buffers; FIONREAD does not say */

/* One of a command's outputs. It outlives the command while a background child holds it, so that the child
 * neither blocks nor gets SIGPIPE. */
struct source {
    struct command *command; /* NULL once what comes is discarded */
    bool is_stderr;
    size_t left; /* after the exit: how much was written before it */
    struct event *readable;
};

struct command {
    TAILQ_ENTRY(command) link;
    char id[ID_SIZE];
    bool interactive, service;
    struct port_watch *port; /* until a service is ready */
    struct cell *cell;       /* until a cell ends. It has no process of its own */
    json_int_t cap;
    pid_t pid;
    rlim_t tag;
    double deadline;
    struct timer *timer; /* the timeout, then the sweeps */

    const char *killed_as; /* "timed_out" or "cancelled" */
    bool sweeping, reaped;
    bool began_full; /* a disk had no room when it started */
    int exit_code;

    struct input *input;
    struct source *sources[2];
    struct outbox outbox;
};

static TAILQ_HEAD(, command) commands = TAILQ_HEAD_INITIALIZER(commands);
static struct receipts receipts; /* of input and signals; they outlast their commands */

static struct command *find(const char *id)
{
    struct command *command;
    TAILQ_FOREACH (command, &commands, link)
        if (!strcmp(command->id, id))
            return command;
    return NULL;
}

static void detach(struct source *source)
{
    if (source->command)
        source->command->sources[source->is_stderr] = NULL;
    source->command = NULL;
    event_add(source->readable, NULL);
}

/* Notes whether a disk is full. If it was full when the command started, that is reported only for a command
 * that writes to stderr or fails. */
static void look_for_room(struct command *command, bool in_trouble)
{
    if (!command->outbox.disk_full && (in_trouble || !command->began_full))
        command->outbox.disk_full = fullness_any();
}

static void take_output(struct source *source)
{
    static unsigned char chunk[GUEST_CHUNK_MAX];
    struct command *command = source->command;
    bool last = command && command->reaped;
    int fd = event_get_fd(source->readable);
    ssize_t got = read(fd, chunk, last && source->left < sizeof chunk ? source->left : sizeof chunk);
    /* Look now: after an error, many programs delete what they have written before they exit. */
    if (got > 0 && command && source->is_stderr)
        look_for_room(command, true);
    if (got > 0 && command)
        outbox_write(&command->outbox, source->is_stderr, chunk, got);
    if (!got || (got < 0 && errno != EAGAIN)) {
        detach(source);
        event_free(source->readable);
        close(fd);
        free(source);
    } else if (last && (got < 0 || !(source->left -= got))) {
        detach(source);
    }
}

/* Reads as far as the window allows, and ends the command when nothing is left to wait for. */
static void advance(struct command *command)
{
    if (command->cell)
        context_resume_cell(command->cell);
    if (command->outbox.ended)
        return;
    for (size_t i = 0; i < COUNT(command->sources); i++) {
        while (command->reaped && command->sources[i] && outbox_is_open(&command->outbox))
            take_output(command->sources[i]);
    }
    for (size_t i = 0; i < COUNT(command->sources); i++) {
        if (command->sources[i] && outbox_is_open(&command->outbox))
            event_add(command->sources[i]->readable, NULL);
        else if (command->sources[i])
            event_del(command->sources[i]->readable);
    }
    if (command->reaped && !command->sweeping && !command->sources[0] && !command->sources[1])
        outbox_end(&command->outbox, command->killed_as ? command->killed_as : "exited", command->exit_code,
                   NULL, NULL);
}

static void on_output(int fd, short what, void *arg)
{
    struct source *source = arg;
    struct command *command = source->command;
    if (!command || outbox_is_open(&command->outbox))
        take_output(source);
    if (command)
        advance(command);
}

static void add_source(struct command *command, int fd, bool is_stderr)
{
    if (fd < 0)
        return;
    struct source *source = command->sources[is_stderr] = xcalloc(sizeof *source);
    *source = (struct source){.command = command,
                              .is_stderr = is_stderr,
                              .readable = must(event_new(loop, fd, EV_READ | EV_PERSIST, on_output, source))};
}

/* Descendants may fork while they are being killed, so look again until none is left. */
static void sweep(struct command *command)
{
    command->sweeping =
        lineage_kill(command->tag, command->pid) && uptime_now() < command->deadline + SWEEP_PATIENCE_SECONDS;
    if (command->sweeping)
        timer_set(command->timer, SWEEP_SECONDS);
    advance(command);
}

static void kill_as(struct command *command, const char *state)
{
    if (command->reaped || command->killed_as)
        return;
    command->killed_as = state;
    command->deadline = uptime_now();
    timer_stop(command->timer);
    if (command->cell)
        context_stop_cell(command->cell);
    else
        sweep(command);
}

static void on_timer(void *arg)
{
    struct command *command = arg;
    double left = command->deadline - uptime_now();
    if (command->sweeping)
        sweep(command);
    else if (left > 0) /* the sandbox was frozen meanwhile */
        timer_set(command->timer, left);
    else
        kill_as(command, "timed_out");
}

static void on_cell_end(void *arg, const struct cell_outcome *outcome)
{
    struct command *command = arg;
    const char *state = command->killed_as ? command->killed_as : outcome->cancelled ? "cancelled" : "exited";
    command->cell = NULL;
    command->reaped = true;
    look_for_room(command, outcome->exit_code);
    outbox_end(&command->outbox, outcome->error ? "failed" : state, outcome->exit_code, outcome->error,
               &outcome->facts);
}

static int start(struct command *command, const struct frame *order, struct error *err)
{
    struct spawned spawned;
    bool stays_open = json_flag(order->head, "open_stdin");
    if (lineage_knows(command->id))
        return fail(err, "conflict", "this command has been run already");
    proxy_link_owners_change();
    command->began_full = fullness_any();
    command->tag = lineage_new(command->id);
    if (json_get(order->head, "cell")) {
        command->cell = context_add_cell(order, command->tag, &command->outbox, on_cell_end, command);
        return 0;
    }
    if (spawn_command(order->head, command->tag, stays_open || order->size, &spawned, err))
        return -1;
    command->pid = spawned.pid;
    add_source(command, spawned.out, false);
    add_source(command, spawned.err, true);
    if (spawned.in >= 0)
        command->input = input_new(spawned.in, spawned.err < 0);
    return input_write(command->input, order->data, order->size, !stays_open, err);
}

static void on_port_open(void *arg)
{
    struct command *command = arg;
    port_watch_free(TAKE(command->port));
    outbox_ready(&command->outbox);
}

static void on_outbox_changed(void *arg)
{
    advance(arg);
}

void command_run(const struct frame *order)
{
    struct error err;
    double seconds = json_number_value(json_get(order->head, "timeout_seconds"));
    if (find(json_str(order->head, "id")))
        return;
    struct command *command = xcalloc(sizeof *command);
    *command = (struct command){.interactive = json_flag(order->head, "interactive"),
                                .service = json_flag(order->head, "service"),
                                .cap = json_int(order->head, "max_output_bytes"),
                                .timer = timer_new(on_timer, command)};
    snprintf(command->id, sizeof command->id, "%s", json_str(order->head, "id"));
    if (command->service)
        outbox_init_endless(&command->outbox, command->id, on_outbox_changed, command);
    else
        outbox_init(&command->outbox, command->id, command->cap);
    TAILQ_INSERT_TAIL(&commands, command, link);
    if (start(command, order, &err)) {
        command->reaped = true;
        outbox_end(&command->outbox, "failed", 125, err.detail, NULL);
        return;
    }
    command->deadline = uptime_now() + seconds;
    if (!command->service)
        timer_set(command->timer, seconds);
    else if (json_get(order->head, "port"))
        command->port = port_watch_new((int)json_int(order->head, "port"), on_port_open, command);
    advance(command);
}

void command_reaped(pid_t pid, int status)
{
    struct command *command;
    TAILQ_FOREACH (command, &commands, link)
        if (command->pid == pid && !command->reaped)
            break;
    if (!command)
        return;
    command->reaped = true;
    proxy_link_owners_change();
    command->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    look_for_room(command, command->exit_code);
    for (size_t i = 0; i < COUNT(command->sources); i++) {
        int waiting = TERMINAL_HOLDS;
        struct source *source = command->sources[i];
        if (source && input_terminal(command->input) < 0)
            ioctl(event_get_fd(source->readable), FIONREAD, &waiting);
        if (source && !(source->left = waiting))
            detach(source);
    }
    input_free(TAKE(command->input));
    port_watch_free(TAKE(command->port));
    /* What a service leaves behind could hold its port against the next run. */
    if (command->service && !command->killed_as) {
        command->deadline = uptime_now();
        sweep(command);
    } else {
        advance(command);
    }
}

void command_cancel(const char *id)
{
    struct command *command = find(id);
    if (command)
        kill_as(command, "cancelled");
}

void command_truncate(const char *id)
{
    struct command *command = find(id);
    if (!command)
        return;
    command->outbox.room = 0;
    advance(command);
}

void command_acknowledge(const char *id, json_int_t seq)
{
    struct command *command = find(id);
    if (command && outbox_acknowledge(&command->outbox, seq)) {
        TAILQ_REMOVE(&commands, command, link);
        timer_free(command->timer);
        free(command);
    }
    /* All commands share one limit on unacknowledged bytes, so any of them may now go on. */
    TAILQ_FOREACH (command, &commands, link)
        advance(command);
}

static int control(struct command *command, const struct frame *order, struct error *err)
{
    const json_t *head = order->head;
    outbox_hurry(&command->outbox);
    if (json_is(head, "op", "stdin"))
        return input_write(command->input, order->data, order->size, json_flag(head, "close"), err);
    if (json_is(head, "op", "signal") && kill(-command->pid, (int)json_int(head, "signal")))
        return fail(err, errno == EINVAL ? "invalid_request" : "conflict", "send the signal: %s",
                    strerror(errno));
    if (!json_is(head, "op", "resize"))
        return 0;
    if (input_terminal(command->input) < 0)
        return fail(err, "conflict", "the command has no terminal to resize; start it with pty");
    return spawn_resize(input_terminal(command->input), head, err);
}

json_t *command_control(const struct frame *order, struct error *err)
{
    struct command *command = find(json_str(order->head, "id"));
    const json_t *once = json_get(order->head, "once");
    struct receipt *receipt = NULL;
    /* A repeat of a call that was carried out. Every reply needs a `pid`, but this one's is not used. */
    if (receipts_find(&receipts, json_str(once, "id")))
        return json_pack("{s:i}", "pid", getpid());
    if (!command || command->reaped) {
        fail(err, "conflict", "the command is not running");
        return NULL;
    }
    if (command->cell) {
        fail(err, "conflict", "a cell has no process or input of its own; cancel it to interrupt it");
        return NULL;
    }
    if (once && !(receipt = receipts_add(&receipts, json_str(once, "id"), json_int(once, "stamp"), err)))
        return NULL;
    if (!control(command, order, err))
        return json_pack("{s:i}", "pid", command->pid);
    receipts_drop(receipt);
    return NULL;
}

const char *command_of_process(pid_t pid)
{
    rlim_t tag = pid > 1 ? lineage_tag_of(pid) : 0;
    const struct command *command;
    if (!tag)
        return NULL;
    if (context_cell_of_tag(tag))
        return context_cell_of_tag(tag);
    TAILQ_FOREACH (command, &commands, link)
        if (command->tag == tag)
            return command->id;
    return lineage_recent_id(tag);
}

bool command_runs_alone(const char *id)
{
    const struct command *command, *own = find(id);
    TAILQ_FOREACH (command, &commands, link)
        if (!command->reaped && command != own)
            return false;
    return own && !own->reaped && !own->cell;
}

json_t *command_list(void)
{
    json_t *list = json_array();
    const struct command *command;
    TAILQ_FOREACH (command, &commands, link)
        json_array_append_new(list, json_pack("{s:s,s:b,s:b,s:I,s:I}", "id", command->id, "service",
                                              command->service, "interactive", command->interactive,
                                              "seconds_left", (json_int_t)(command->deadline - uptime_now()),
                                              "max_output_bytes", command->cap));
    return list;
}

void command_resend(void)
{
    const struct command *command;
    TAILQ_FOREACH (command, &commands, link)
        outbox_resend(&command->outbox);
}
