/* Follows a command's events, resuming when the stream drops, and between events sends it our input. */
#include "cli/commands/attach.h"

#include "cli/client/sse.h"
#include "cli/commands/cell_output.h"
#include "cli/terminal/ask.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define INPUT_MAX (4 * MIB)
#define GATHER_MS 2
#define RESUME_SECONDS 60
#define RESUME_PAUSE_MS 200
#define EXIT_LOST 125

struct attachment {
    struct attach_mode mode;
    const char *id;
    struct client control; /* a connection beside the stream's */
    struct sse sse;
    struct ask ask;
    json_t *exit, *size;
    double heard_at;
    bool cancelled, reader_gone;
    int wake, results;
    char *input; /* read, and not yet taken by the command */
    size_t input_size;
    bool input_ended, told_of_lock;
    double retry_at;
};

json_t *attach_terminal_size(void)
{
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return json_pack("{s:i,s:i}", "cols", size.ws_col ? size.ws_col : 80, "rows",
                     size.ws_row ? size.ws_row : 24);
}

static int post(struct attachment *self, const char *verb, json_t *body, struct error *err)
{
    json_auto_t *answer =
        client_call(&self->control, "POST", PATH("/v1/commands/%s/%s", self->id, verb), body, err);
    return answer ? 0 : -1;
}

/* Not file_write_all: an interrupt must end the wait for a reader that has stalled. */
static int write_output(struct attachment *self, int fd, const json_t *event, struct error *err)
{
    size_t size = 0;
    AUTO_FREE char *bytes = json_unbase64(json_get(event, "data"), &size);
    if (!bytes)
        return fail(err, "internal", "the server sent output that is not base64");
    int interrupts = interrupt_count();
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, bytes + done, size - done);
        self->reader_gone = wrote < 0 && errno == EPIPE;
        if (wrote < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (wrote < 0 && errno != EINTR)
            return fail_errno(err, "write the command's output");
        done += wrote < 0 ? 0 : wrote;
        if (done < size && interrupt_count() != interrupts)
            return fail(err, "interrupted", "interrupted");
    }
    return 0;
}

/* A raw terminal does not start lines at the left by itself. */
static void set_line_starts(const struct attachment *self, bool on)
{
    struct termios settings;
    if (!self->mode.terminal || tcgetattr(STDIN_FILENO, &settings))
        return;
    settings.c_oflag = on ? settings.c_oflag | OPOST : settings.c_oflag & ~(tcflag_t)OPOST;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &settings);
}

static void show_approval(struct attachment *self, json_t *approval)
{
    set_line_starts(self, true);
    ask_notice(&self->ask, approval);
    set_line_starts(self, false);
}

/* Says that the output has reached its cap, or a person would take the silence that follows for a hang. A
 * program learns it from the record. */
static void show_cap(struct attachment *self)
{
    set_line_starts(self, true);
    fputc('\n', stderr);
    output_line(stderr, "paddock: the output passed its limit here; the last of it will follow");
    set_line_starts(self, false);
}

static int on_event(void *arg, const char *name, json_t *data, struct error *err)
{
    struct attachment *self = arg;
    if (!strcmp(name, "error"))
        return fail(err, json_str(data, "code"), "%s", json_str(data, "detail"));
    self->heard_at = loop_now();
    if (!self->mode.record && (!strcmp(name, "stdout") || !strcmp(name, "stderr")))
        return write_output(self, strcmp(name, "stdout") ? STDERR_FILENO : STDOUT_FILENO, data, err);
    if (!self->mode.record && !strcmp(name, "result"))
        return cell_output_result(data, self->mode.results_folder, ++self->results, err);
    if (!self->mode.record && !strcmp(name, "exception"))
        cell_output_exception(data);
    else if (!strcmp(name, "approval"))
        show_approval(self, data);
    else if (!strcmp(name, "capped") && isatty(STDERR_FILENO))
        show_cap(self);
    else if (!strcmp(name, "exit") && !self->exit)
        self->exit = json_incref(data);
    return 0;
}

static int on_bytes(void *arg, const void *data, size_t size, struct error *err)
{
    struct attachment *self = arg;
    return sse_feed(&self->sse, data, size, err);
}

static void read_input(struct attachment *self)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    /* A pipe holds little, and each call to the server has a cost. So a busy pipe gets a moment to fill again
     * before its bytes are sent. */
    while (!self->input_ended && self->input_size < INPUT_MAX &&
           poll(&input, 1, self->input_size >= PIPE_BUF ? GATHER_MS : 0) > 0) {
        ssize_t got = read(STDIN_FILENO, self->input + self->input_size, INPUT_MAX - self->input_size);
        self->input_ended = got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN);
        self->input_size += got < 0 ? 0 : got;
    }
}

/* The command took none of it, so the same bytes go again later. */
static void keep_input(struct attachment *self, bool locked)
{
    if (locked && !self->told_of_lock) {
        set_line_starts(self, true);
        output_line(stderr, "paddock: a cutover refuses input, and waits for this command; Ctrl-C ends it");
        set_line_starts(self, false);
    }
    self->told_of_lock |= locked;
    self->retry_at = locked ? loop_now() + 1 : 0;
    /* A raw terminal gives Ctrl-C as a byte, which would wait behind the unsent input. Treat it as an
     * interrupt. */
    if (self->mode.terminal && !self->cancelled && memchr(self->input, CTRL('C'), self->input_size))
        raise(SIGINT);
}

static int send_input(struct attachment *self, struct error *err)
{
    self->wake = STDIN_FILENO;
    if (!self->input_size && !self->input_ended)
        return 0;
    struct client_transfer transfer = {
        .method = "POST",
        .path = PATH("/v1/commands/%s/stdin%s", self->id, self->input_ended ? "?close=true" : ""),
        .headers = {"Content-Type: application/octet-stream"},
        .body = self->input,
        .size = self->input_size};
    int failed = client_transfer(&self->control, &transfer, err);
    json_decref(transfer.answer);
    if (failed || self->input_ended)
        self->wake = -1;
    if (transfer.status == 429 || transfer.status == 423) {
        keep_input(self, transfer.status == 423);
        return 0;
    }
    /* A conflict means that the command no longer reads, like a closed pipe. */
    if (failed && transfer.status != 409 && !self->mode.terminal)
        return fail(err, "internal", "some input may not have reached the command: %s", err->detail);
    if (failed && transfer.status != 409)
        fprintf(stderr, "\a"); /* the bell: this input was lost, and must be typed again */
    self->input_size = 0;
    self->mode.input = !self->input_ended && transfer.status != 409;
    return 0;
}

static void send_size(struct attachment *self)
{
    struct error ignored; /* if it matters, the stream fails too */
    json_auto_t *size = attach_terminal_size();
    if (json_equal(size, self->size))
        return;
    json_decref(self->size);
    self->size = json_incref(size);
    post(self, "resize", json_incref(size), &ignored);
}

static int on_tick(void *arg, struct error *err)
{
    struct attachment *self = arg;
    if (self->exit)
        return 0;
    if (interrupt_count() > 1)
        return fail(err, "interrupted", "interrupted; the command %s may still run", self->id);
    if (interrupt_count() && !self->cancelled) {
        self->cancelled = true;
        return post(self, "cancel", NULL, err)
                   ? fail(err, "internal", "cancel the command %s: %s", self->id, err->detail)
                   : 0;
    }
    ask_poll(&self->ask);
    bool takes_input = self->mode.input && loop_now() >= self->retry_at;
    if (takes_input)
        read_input(self);
    /* The size is read after the input, so that what was typed after a resize arrives after it. */
    if (self->mode.terminal)
        send_size(self);
    return takes_input ? send_input(self, err) : 0;
}

static int follow(struct attachment *self, struct client *client, struct error *err)
{
    for (self->heard_at = loop_now();; poll(NULL, 0, RESUME_PAUSE_MS)) {
        const char *resume = PATH("Last-Event-ID: %s", self->sse.last_id);
        struct client_transfer transfer = {
            .method = "GET",
            .path = PATH("/v1/commands/%s/events", self->id),
            .headers = {"Accept: text/event-stream", *self->sse.last_id ? resume : NULL},
            .sink = on_bytes,
            .tick = on_tick,
            .wake = &self->wake,
            .arg = self};
        if (!client_transfer(client, &transfer, err))
            fail(err, "unreachable", "the stream ended early");
        sse_reset(&self->sse);
        if (self->exit)
            return 0;
        if (!client_transient(err))
            return -1;
        /* A stream that was open, however quiet, shows that the server was there until now. */
        if (transfer.status == 200 && !strcmp(err->code, "unreachable"))
            self->heard_at = loop_now();
        if (loop_now() - self->heard_at > RESUME_SECONDS || interrupt_count() > self->cancelled)
            return fail(err, "unreachable", "%s. The command may still run: paddock command logs %s",
                        err->detail, self->id);
    }
}

static int follow_raw(struct attachment *self, struct client *client, struct error *err)
{
    struct termios before, raw;
    if (tcgetattr(STDIN_FILENO, &before))
        return fail_errno(err, "read the terminal's settings");
    raw = before;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    int result = follow(self, client, err);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &before);
    return result;
}

static int explain(const json_t *record)
{
    const json_t *hit = json_get(record, "limits_hit");
    bool cut = json_lists(hit, "output");
    if (json_text(record, "notice"))
        output_line(stderr, "paddock: %s%s%s", json_str(record, "notice"),
                    cut ? " Raise --max-output, or the tenant's quota." : "",
                    json_lists(hit, "memory") || json_lists(hit, "pids")
                        ? " `paddock scope update` takes --memory-mb and --pids."
                        : "");
    if (json_flag(record, "output_pruned"))
        output_line(stderr,
                    "paddock: the output was pruned, for its age or to keep within the tenant's quota");
    if (json_is(record, "state", "timed_out"))
        output_line(stderr, "paddock: timed out after %g s; raise --timeout",
                    json_number_value(json_get(record, "timeout_seconds")));
    else if (json_is(record, "state", "cancelled"))
        output_line(stderr, "paddock: cancelled");
    else if (json_is(record, "state", "failed"))
        output_line(stderr, "paddock: the command did not start: %s", json_str(record, "error"));
    else if (json_is(record, "state", "lost"))
        output_line(stderr, "paddock: the sandbox died, and the command's outcome is unknown");
    return json_get(record, "exit_code") ? (int)json_int(record, "exit_code") & 0xff : EXIT_LOST;
}

static int conclude(struct attachment *self, struct error *err)
{
    if (self->mode.record) {
        json_auto_t *record =
            client_call(&self->control, "GET", PATH("/v1/commands/%s", self->id), NULL, err);
        if (!record)
            return -1;
        output_json(record, false);
    }
    return explain(self->exit);
}

int attach_command(struct client *client, const char *id, struct attach_mode mode, struct error *err)
{
    AUTO_FREE char *input = xcalloc(INPUT_MAX);
    struct attachment self = {
        .mode = mode, .id = ESCAPED(id), .control = *client, .wake = -1, .input = input};
    self.control.connections = NULL;
    self.sse = (struct sse){.on_event = on_event, .arg = &self};
    self.ask = (struct ask){.client = &self.control,
                            .inline_answers = mode.owned && !mode.input && isatty(STDERR_FILENO) &&
                                              tcgetpgrp(STDIN_FILENO) == getpgrp()};
    int result = mode.terminal ? follow_raw(&self, client, err) : follow(&self, client, err);
    ask_close(&self.ask);
    struct error ignored; /* the first failure is the one to tell */
    if (!result)
        result = conclude(&self, err);
    else if (mode.owned && !self.cancelled && !client_transient(err))
        post(&self, "cancel", NULL, &ignored);
    client_close(&self.control);
    json_decref(self.exit);
    json_decref(self.size);
    return self.reader_gone ? 128 + SIGPIPE : result;
}
