/* What one command has to tell the worker: its output, under the cap, and its exit. Events are kept until the
 * database has them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/queue.h>

struct outbox {
    const char *id;
    json_int_t room; /* bytes left under the cap */
    json_int_t seq, acknowledged;
    TAILQ_HEAD(, outbox_event) events;
    struct outbox_tail *tail;
    bool ended;
};

void outbox_init(struct outbox *outbox, const char *id, json_int_t cap);
/* Whether more output may be added now. */
bool outbox_is_open(const struct outbox *outbox);
void outbox_write(struct outbox *outbox, bool is_stderr, const unsigned char *data, size_t size);
/* Sends the tail, then the exit. `error` may be NULL. */
void outbox_end(struct outbox *outbox, const char *state, int exit_code, const char *error);
/* Returns whether the exit was acknowledged, after which the outbox holds nothing. */
bool outbox_acknowledge(struct outbox *outbox, json_int_t seq);
void outbox_resend(const struct outbox *outbox);
