#include "worker/guest/context.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/code/driver.h"
#include "worker/guest/input.h"
#include "worker/guest/lineage.h"
#include "worker/guest/spawn.h"
#include "worker/guest/uptime.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define DRIVER_FRAME_MAX (GUEST_CHUNK_MAX + 4 * KIB)
/* Both count from a cell's interrupt. They must stay below the ten seconds that the worker waits for a
 * command to end. */
#define HURRY_SECONDS 4
#define KILL_SECONDS 8
#define KILLED 137
#define KILLED_LINE                                                                                          \
    "{\"exception\":{\"name\":\"" GUEST_DEAD_KERNEL                                                          \
    "\",\"traceback\":\"\",\"value\":\"The kernel was killed, and "                                          \
    "its state is lost. The next cell gets a new one.\"}}\n"

struct cell {
    TAILQ_ENTRY(cell) link;
    struct context *context;
    json_t *order; /* NULL once the driver has it */
    unsigned char *code;
    size_t code_size;
    rlim_t tag;
    bool fresh;        /* its kernel was started for it */
    bool drops_result; /* the one that is arriving does not fit */
    double stopped_at; /* 0 until it is interrupted */
    struct outbox *outbox;
    void (*on_end)(void *arg, const struct cell_outcome *outcome);
    void *arg;
};

struct driver {
    pid_t pid;
    rlim_t tag;
    struct input *input;
    struct event *readable;
    struct evbuffer *received;
    struct frame next; /* taken from `received`, and not yet dealt with */
    bool ended;
};

struct context {
    TAILQ_ENTRY(context) link;
    char *name;
    json_int_t epoch;
    char latest_cell[ID_SIZE];
    TAILQ_HEAD(, cell) cells;
    struct driver *driver;
    struct timer *turn, *patience;
};

struct sweep {
    pid_t session;
    rlim_t tag;
    int rounds;
    struct timer *timer;
};

static TAILQ_HEAD(, context) contexts = TAILQ_HEAD_INITIALIZER(contexts);

/* Descendants may fork while they are being killed, so look again until none is left. */
static void sweep_again(void *arg)
{
    struct sweep *sweep = arg;
    if (lineage_kill(sweep->tag, sweep->session) && ++sweep->rounds < 200) {
        timer_set(sweep->timer, 0.01);
        return;
    }
    timer_free(sweep->timer);
    free(sweep);
}

static void kill_driver(struct context *context)
{
    AUTO_FREE struct driver *driver = TAKE(context->driver);
    if (!driver)
        return;
    struct sweep *sweep = xcalloc(sizeof *sweep);
    *sweep =
        (struct sweep){.session = driver->pid, .tag = driver->tag, .timer = timer_new(sweep_again, sweep)};
    sweep_again(sweep);
    int fd = event_get_fd(driver->readable);
    event_free(driver->readable);
    close(fd);
    input_free(driver->input);
    evbuffer_free(driver->received);
    frame_clear(&driver->next);
}

/* The one that the driver has, or NULL. */
static struct cell *running_cell(const struct context *context)
{
    struct cell *cell = TAILQ_FIRST(&context->cells);
    return cell && !cell->order ? cell : NULL;
}

static void end_cell(struct cell *cell, struct cell_outcome outcome)
{
    struct context *context = cell->context;
    if (!cell->order)
        timer_stop(context->patience);
    TAILQ_REMOVE(&context->cells, cell, link);
    timer_set(context->turn, 0);
    outcome.facts.fresh = cell->fresh;
    cell->on_end(cell->arg, &outcome);
    json_decref(cell->order);
    free(cell->code);
    free(cell);
}

static void lose_driver(struct context *context)
{
    struct cell *cell = running_cell(context);
    kill_driver(context);
    timer_set(context->turn, 0);
    if (cell)
        end_cell(cell, (struct cell_outcome){.exit_code = KILLED,
                                             .facts = {.lost = true,
                                                       .exception = KILLED_LINE,
                                                       .exception_size = strlen(KILLED_LINE)}});
}

/* The driver's next frame, or NULL. The driver runs as the sandbox's user, so its frames may hold anything.
 */
static const struct frame *peek(struct driver *driver)
{
    struct error err;
    if (!driver->next.head && (frame_take(driver->received, DRIVER_FRAME_MAX, &driver->next, &err) < 0 ||
                               driver->next.size > GUEST_CHUNK_MAX)) {
        frame_clear(&driver->next);
        evbuffer_drain(driver->received, evbuffer_get_length(driver->received));
        driver->ended = true;
    }
    return driver->next.head ? &driver->next : NULL;
}

/* Joins the text frames that have arrived into one event. Otherwise a loop that prints would wait for the
 * database at each line. */
static void pass_text(struct driver *driver, struct cell *cell, const char *type)
{
    static unsigned char chunk[GUEST_CHUNK_MAX];
    size_t size = 0;
    for (const struct frame *frame; (frame = peek(driver)) && json_is(frame->head, "type", type) &&
                                    size + frame->size <= sizeof chunk;) {
        memcpy(chunk + size, frame->data, frame->size);
        size += frame->size;
        frame_clear(&driver->next);
    }
    outbox_write(cell->outbox, !strcmp(type, "stderr"), chunk, size);
}

static void pass_result(struct cell *cell, const struct frame *frame)
{
    if (json_get(frame->head, "size"))
        cell->drops_result = json_int(frame->head, "size") > cell->outbox->room;
    if (cell->drops_result)
        cell->outbox->dropped = true;
    else
        outbox_write_result(cell->outbox, frame->data, frame->size);
}

static void take_end(struct cell *cell, const struct frame *frame)
{
    const json_t *head = frame->head;
    const char *error = json_text(head, "error");
    json_int_t count = json_int(head, "execution_count");
    cell->outbox->dropped |= json_flag(head, "truncated");
    if (json_flag(head, "gone"))
        kill_driver(cell->context);
    end_cell(cell, (struct cell_outcome){
                       .exit_code = (int)(json_int(head, "exit_code") & 255),
                       .error = error,
                       .facts = {.lost = json_flag(head, "gone") && !error,
                                 .execution_count = count > 0 && count <= INT32_MAX ? count : 0,
                                 .exception = frame->data,
                                 .exception_size = frame->size <= GUEST_EXCEPTION_MAX ? frame->size : 0}});
}

static void pass_frame(struct driver *driver, struct cell *cell)
{
    if (json_is(driver->next.head, "type", "stdout")) {
        pass_text(driver, cell, "stdout");
    } else if (json_is(driver->next.head, "type", "stderr")) {
        pass_text(driver, cell, "stderr");
    } else {
        AUTO_FRAME struct frame frame = driver->next;
        driver->next = (struct frame){0};
        if (json_is(frame.head, "type", "result"))
            pass_result(cell, &frame);
        else
            take_end(cell, &frame);
    }
}

/* Passes on as much as the cell's outbox takes, and reads on only when nothing is held back. */
static void pass_frames(struct context *context)
{
    struct cell *cell;
    while ((cell = running_cell(context)) && outbox_is_open(cell->outbox) && peek(context->driver))
        pass_frame(context->driver, cell);
    struct driver *driver = context->driver;
    if (!driver)
        return;
    if (peek(driver) ? !cell : driver->ended)
        lose_driver(context);
    else if (peek(driver))
        event_del(driver->readable);
    else
        event_add(driver->readable, NULL);
}

static void on_readable(int fd, short what, void *arg)
{
    static unsigned char bytes[GUEST_CHUNK_MAX];
    struct context *context = arg;
    ssize_t got = read(fd, bytes, sizeof bytes);
    if (got > 0)
        evbuffer_add(context->driver->received, bytes, got);
    else if (!got || errno != EAGAIN)
        context->driver->ended = true;
    pass_frames(context);
}

static int start_driver(struct cell *cell, struct error *err)
{
    struct spawned spawned;
    json_auto_t *request = json_copy(cell->order);
    json_object_set_new(
        request, "argv",
        json_pack("[s,s,s]", GUEST_PROGRAM, DRIVER_FLAG, json_str(json_get(request, "cell"), "language")));
    if (spawn_command(request, cell->tag, true, &spawned, err))
        return -1;
    close(spawned.err);
    struct driver *driver = cell->context->driver = xcalloc(sizeof *driver);
    *driver = (struct driver){
        .pid = spawned.pid,
        .tag = cell->tag,
        .input = input_new(spawned.in, false),
        .readable = must(event_new(loop, spawned.out, EV_READ | EV_PERSIST, on_readable, cell->context)),
        .received = must(evbuffer_new())};
    event_add(driver->readable, NULL);
    cell->fresh = true;
    return 0;
}

/* Takes `head`. A driver that does not read is killed when its cell is stopped. */
static void tell_driver(struct driver *driver, json_t *head, const void *data, size_t size)
{
    struct error err;
    struct evbuffer *frame = must(evbuffer_new());
    frame_add(frame, head, data, size);
    driver->ended |=
        input_write(driver->input, evbuffer_pullup(frame, -1), evbuffer_get_length(frame), false, &err) != 0;
    evbuffer_free(frame);
    json_decref(head);
}

static void start_cell(struct cell *cell)
{
    struct context *context = cell->context;
    struct error err;
    if (!context->driver && start_driver(cell, &err)) {
        end_cell(cell, (struct cell_outcome){.error = err.detail});
        return;
    }
    json_auto_t *order = TAKE(cell->order);
    AUTO_FREE unsigned char *code = TAKE(cell->code);
    snprintf(context->latest_cell, sizeof context->latest_cell, "%s", cell->outbox->id);
    tell_driver(context->driver,
                json_pack("{s:s,s:O*,s:O*}", "op", "run", "env", json_get(order, "env"), "cell_env",
                          json_get(json_get(order, "cell"), "env")),
                code, cell->code_size);
}

static void free_context(struct context *context)
{
    TAILQ_REMOVE(&contexts, context, link);
    timer_free(context->turn);
    timer_free(context->patience);
    free(context->name);
    free(context);
}

static void take_turn(void *arg)
{
    struct context *context = arg;
    struct cell *cell = TAILQ_FIRST(&context->cells);
    if (cell && cell->order)
        start_cell(cell);
    else if (!cell && !context->driver)
        free_context(context);
}

/* An interrupted cell has not ended yet. Its end may be stuck behind output that waits for the database, so
 * from now on only the tail of that output is kept. If it still does not end, its kernel is killed. */
static void on_impatient(void *arg)
{
    struct context *context = arg;
    struct cell *cell = running_cell(context);
    double left = cell->stopped_at + KILL_SECONDS - uptime_now();
    if (left <= 0) {
        lose_driver(context);
        return;
    }
    if (context->driver->next.head)
        cell->outbox->room = 0;
    timer_set(context->patience, left);
    pass_frames(context);
}

static struct context *find(const char *name)
{
    struct context *context;
    TAILQ_FOREACH (context, &contexts, link)
        if (!strcmp(context->name, name))
            return context;
    return NULL;
}

void context_end(const char *name, json_int_t epoch)
{
    struct context *context = find(name);
    if (!context || context->epoch >= epoch)
        return;
    kill_driver(context);
    TAILQ_FOREACH_SAFE (cell, &context->cells, link)
        end_cell(cell, (struct cell_outcome){.cancelled = true});
    free_context(context);
}

struct cell *context_add_cell(const struct frame *order, rlim_t tag, struct outbox *outbox,
                              void (*on_end)(void *arg, const struct cell_outcome *outcome), void *arg)
{
    const json_t *wanted = json_get(order->head, "cell");
    const char *name = json_str(wanted, "context");
    context_end(name, json_int(wanted, "epoch"));
    struct context *context = find(name);
    if (!context) {
        context = xcalloc(sizeof *context);
        *context = (struct context){.name = xstrdup(name),
                                    .epoch = json_int(wanted, "epoch"),
                                    .turn = timer_new(take_turn, context),
                                    .patience = timer_new(on_impatient, context)};
        TAILQ_INIT(&context->cells);
        TAILQ_INSERT_TAIL(&contexts, context, link);
    }
    struct cell *cell = xcalloc(sizeof *cell);
    *cell = (struct cell){.context = context,
                          .order = json_incref(order->head),
                          .code = memcpy(xcalloc(order->size + 1), order->data, order->size),
                          .code_size = order->size,
                          .tag = tag,
                          .outbox = outbox,
                          .on_end = on_end,
                          .arg = arg};
    TAILQ_INSERT_TAIL(&context->cells, cell, link);
    timer_set(context->turn, 0);
    return cell;
}

void context_resume_cell(struct cell *cell)
{
    if (!cell->order)
        pass_frames(cell->context);
}

void context_stop_cell(struct cell *cell)
{
    if (cell->order) {
        end_cell(cell, (struct cell_outcome){0});
        return;
    }
    cell->stopped_at = uptime_now();
    timer_set(cell->context->patience, HURRY_SECONDS);
    tell_driver(cell->context->driver, json_pack("{s:s}", "op", "interrupt"), NULL, 0);
}

const char *context_cell_of_tag(rlim_t tag)
{
    const struct context *context;
    TAILQ_FOREACH (context, &contexts, link)
        if (context->driver && context->driver->tag == tag)
            return context->latest_cell;
    return NULL;
}
