/* What one command has to tell the worker: its output, under the cap, and its exit. Events are kept until the
 * database has them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/queue.h>

struct outbox {
    const char *id;
    json_int_t room; /* bytes left under the cap */
    json_int_t seq, acknowledged, acknowledged_at_renewal;
    TAILQ_HEAD(, outbox_event) events;
    struct outbox_event *growing; /* the last of them, while it gathers output and has not been sent */
    size_t piece_size;            /* the most that it gathers */
    double gathers_until;
    struct timer *pace; /* sends it then */
    struct outbox_tail *tail;
    struct timer *renewal; /* of a service's room */
    bool disk_full;        /* for the exit to tell */
    bool dropped;          /* a result, or some output, was left out */
    bool ended;
    void (*on_change)(void *arg);
    void *arg;
};

/* What the end of a cell adds to that of a command. */
struct outbox_cell {
    bool fresh, lost; /* its kernel was started for it; its kernel ended under it */
    json_int_t execution_count;
    const void *exception; /* a line of its results, which takes its room from the tail */
    size_t exception_size;
};

void outbox_init(struct outbox *outbox, const char *id, json_int_t cap);
/* For a service, which has no end to wait for: the cap is for each second, and the tail is sent as each ends.
 * `on_change` is then called, since outbox_is_open may have changed. */
void outbox_init_endless(struct outbox *outbox, const char *id, void (*on_change)(void *arg), void *arg);
/* Whether more output may be added now. */
bool outbox_is_open(const struct outbox *outbox);
void outbox_write(struct outbox *outbox, bool is_stderr, const unsigned char *data, size_t size);
/* Has the next output sent at once, since somebody waits for an answer to their input. */
void outbox_hurry(struct outbox *outbox);
/* A piece of a cell's results. They have no tail: what passes the cap is dropped. */
void outbox_write_result(struct outbox *outbox, const unsigned char *data, size_t size);
void outbox_ready(struct outbox *outbox);
/* Sends the tail, then the exit. `error` and `cell` may be NULL. */
void outbox_end(struct outbox *outbox, const char *state, int exit_code, const char *error,
                const struct outbox_cell *cell);
/* Returns whether the exit was acknowledged, after which the outbox holds nothing. */
bool outbox_acknowledge(struct outbox *outbox, json_int_t seq);
void outbox_resend(const struct outbox *outbox);
