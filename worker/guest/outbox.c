#include "worker/guest/outbox.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/link.h"

#include <string.h>

#define ROOM_A_SECOND ((json_int_t)(512 * KIB))
/* Each event costs a database row, and usually a commit. So output that comes this soon after an event is
 * gathered into one. */
#define GATHER_SECONDS 0.015

struct outbox_event {
    TAILQ_ENTRY(outbox_event) link;
    json_t *head;
    size_t size;
    unsigned char *data;
};

/* A ring of the last bytes past the cap, each with the stream that it came from. */
struct outbox_tail {
    size_t total;
    unsigned char bytes[GUEST_TAIL_SIZE];
    bool is_stderr[GUEST_TAIL_SIZE];
};

static size_t held_bytes;

void outbox_init(struct outbox *outbox, const char *id, json_int_t cap)
{
    *outbox = (struct outbox){.id = id, .room = cap, .piece_size = guest_piece_size(cap)};
    TAILQ_INIT(&outbox->events);
}

static bool has_window(const struct outbox *outbox)
{
    return outbox->seq - outbox->acknowledged < GUEST_WINDOW_EVENTS && held_bytes < GUEST_WINDOW_BYTES;
}

bool outbox_is_open(const struct outbox *outbox)
{
    return !outbox->room || has_window(outbox);
}

static void send_event(void *arg)
{
    struct outbox *outbox = arg;
    const struct outbox_event *event = TAKE(outbox->growing);
    if (!event)
        return;
    outbox->gathers_until = loop_now() + GATHER_SECONDS;
    link_send(event->head, event->data, event->size);
}

/* Takes `head`. The event counts against the window from now on. */
static void begin_event(struct outbox *outbox, json_t *head)
{
    send_event(outbox);
    outbox->growing = xcalloc(sizeof *outbox->growing);
    outbox->growing->head = head;
    json_object_set_new(head, "id", json_string(outbox->id));
    json_object_set_new(head, "seq", json_integer(++outbox->seq));
    TAILQ_INSERT_TAIL(&outbox->events, outbox->growing, link);
}

static void add_to_event(struct outbox_event *event, const void *data, size_t size)
{
    event->data = must(realloc(event->data, event->size + size + 1));
    memcpy(event->data + event->size, data, size);
    event->size += size;
    held_bytes += size;
}

/* Takes `head`. */
static void emit(struct outbox *outbox, json_t *head, const void *data, size_t size)
{
    begin_event(outbox, head);
    add_to_event(outbox->growing, data, size);
    send_event(outbox);
}

static json_t *output_head(bool is_stderr, bool after_gap)
{
    return json_pack("{s:s,s:s,s:o*}", "type", "output", "stream", is_stderr ? "stderr" : "stdout",
                     "truncated", after_gap ? json_true() : NULL);
}

static void gather(struct outbox *outbox, bool is_stderr, const void *data, size_t size)
{
    const struct outbox_event *last = outbox->growing;
    if (!last || json_is(last->head, "stream", "stderr") != is_stderr ||
        last->size + size > outbox->piece_size)
        begin_event(outbox, output_head(is_stderr, false));
    add_to_event(outbox->growing, data, size);
    double left = outbox->gathers_until - loop_now();
    if (left <= 0 || outbox->growing->size == outbox->piece_size) {
        send_event(outbox);
        return;
    }
    if (!outbox->pace)
        outbox->pace = timer_new(send_event, outbox);
    timer_set(outbox->pace, left);
}

void outbox_hurry(struct outbox *outbox)
{
    send_event(outbox);
    outbox->gathers_until = 0;
}

/* An empty chunk marks where output may be missing: at a command's cap, and at each gap in a service's. */
static void emit_cut(struct outbox *outbox)
{
    emit(outbox, json_pack("{s:s,s:s}", "type", "output", "stream", "stdout"), "", 0);
}

void outbox_write(struct outbox *outbox, bool is_stderr, const unsigned char *data, size_t size)
{
    size_t done = (json_int_t)size < outbox->room ? size : (size_t)outbox->room;
    if (outbox->renewal)
        timer_within(outbox->renewal, 1);
    if (done)
        gather(outbox, is_stderr, data, done);
    outbox->room -= (json_int_t)done;
    if (done < size && !outbox->tail) {
        outbox->tail = xcalloc(sizeof *outbox->tail);
        if (!outbox->renewal)
            emit_cut(outbox);
    }
    while (done < size) {
        struct outbox_tail *tail = outbox->tail;
        size_t at = tail->total % GUEST_TAIL_SIZE;
        size_t part = size - done < GUEST_TAIL_SIZE - at ? size - done : GUEST_TAIL_SIZE - at;
        memcpy(tail->bytes + at, data + done, part);
        memset(tail->is_stderr + at, is_stderr, part);
        tail->total += part;
        done += part;
    }
}

static void emit_result(struct outbox *outbox, const void *data, size_t size)
{
    if (size)
        emit(outbox, json_pack("{s:s,s:s}", "type", "output", "stream", "result"), data, size);
}

void outbox_write_result(struct outbox *outbox, const unsigned char *data, size_t size)
{
    if ((json_int_t)size > outbox->room) {
        outbox->dropped = true;
        return;
    }
    emit_result(outbox, data, size);
    outbox->room -= (json_int_t)size;
}

static void emit_tail(struct outbox *outbox, const struct outbox_tail *tail, bool is_stderr, size_t most)
{
    AUTO_FREE unsigned char *bytes = xcalloc(GUEST_TAIL_SIZE);
    size_t size = 0;
    for (size_t at = tail->total > most ? tail->total - most : 0; at < tail->total; at++)
        if (tail->is_stderr[at % GUEST_TAIL_SIZE] == is_stderr)
            bytes[size++] = tail->bytes[at % GUEST_TAIL_SIZE];
    if (size)
        emit(outbox, output_head(is_stderr, tail->total > most), bytes, size);
}

/* Sends up to `most` bytes of the tail. Returns whether anything before them was dropped. */
static bool flush_tail(struct outbox *outbox, size_t most)
{
    AUTO_FREE struct outbox_tail *tail = TAKE(outbox->tail);
    if (!tail)
        return false;
    if (outbox->renewal && tail->total > most)
        emit_cut(outbox);
    emit_tail(outbox, tail, false, most);
    emit_tail(outbox, tail, true, most);
    return tail->total > most;
}

/* Gives a service its room for the next second. If the database has stopped acknowledging, it gets none. Only
 * the tail of its output is then kept, and the service does not block. */
static void renew(void *arg)
{
    struct outbox *outbox = arg;
    bool stalled = !has_window(outbox) && outbox->acknowledged == outbox->acknowledged_at_renewal;
    outbox->acknowledged_at_renewal = outbox->acknowledged;
    if (stalled || (outbox->tail && !has_window(outbox))) {
        outbox->room = 0;
    } else {
        flush_tail(outbox, GUEST_TAIL_SIZE);
        outbox->room = ROOM_A_SECOND;
    }
    if (!outbox->room || !has_window(outbox))
        timer_set(outbox->renewal, 1);
    outbox->on_change(outbox->arg);
}

void outbox_init_endless(struct outbox *outbox, const char *id, void (*on_change)(void *arg), void *arg)
{
    outbox_init(outbox, id, ROOM_A_SECOND);
    outbox->renewal = timer_new(renew, outbox);
    outbox->on_change = on_change;
    outbox->arg = arg;
}

void outbox_ready(struct outbox *outbox)
{
    emit(outbox, json_pack("{s:s}", "type", "ready"), "", 0);
}

/* Starts with a newline, because the line before the exception may have been cut short. */
static void emit_exception(struct outbox *outbox, const struct outbox_cell *cell)
{
    AUTO_FREE char *line = xcalloc(cell->exception_size + 1);
    line[0] = '\n';
    memcpy(line + 1, cell->exception, cell->exception_size);
    emit_result(outbox, line, cell->exception_size + 1);
}

void outbox_end(struct outbox *outbox, const char *state, int exit_code, const char *error,
                const struct outbox_cell *cell)
{
    size_t taken = cell && cell->exception_size ? cell->exception_size + 1 : 0;
    bool truncated = flush_tail(outbox, GUEST_TAIL_SIZE - taken) || outbox->dropped;
    if (taken)
        emit_exception(outbox, cell);
    timer_free(TAKE(outbox->renewal));
    timer_free(TAKE(outbox->pace));
    emit(outbox,
         json_pack("{s:s,s:s,s:i,s:b,s:b,s:o*,s:o*}", "type", "exit", "state", state, "exit_code", exit_code,
                   "truncated", truncated, "disk_full", outbox->disk_full, "error",
                   error ? json_from_bytes(error, strlen(error)) : NULL, "cell",
                   cell ? json_pack("{s:b,s:b,s:I}", "fresh", cell->fresh, "lost", cell->lost,
                                    "execution_count", cell->execution_count)
                        : NULL),
         "", 0);
    outbox->ended = true;
}

bool outbox_acknowledge(struct outbox *outbox, json_int_t seq)
{
    TAILQ_FOREACH_SAFE (event, &outbox->events, link) {
        if (outbox->acknowledged >= seq || event == outbox->growing)
            break;
        outbox->acknowledged++;
        held_bytes -= event->size;
        TAILQ_REMOVE(&outbox->events, event, link);
        json_decref(event->head);
        free(event->data);
        free(event);
    }
    return outbox->ended && outbox->acknowledged == outbox->seq;
}

void outbox_resend(const struct outbox *outbox)
{
    const struct outbox_event *event;
    TAILQ_FOREACH (event, &outbox->events, link)
        if (event != outbox->growing)
            link_send(event->head, event->data, event->size);
}
