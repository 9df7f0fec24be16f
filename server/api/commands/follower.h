/* What a call keeps while it creates or reads a command. */
#pragma once

#include "server/call/call.h"

struct follower {
    char id[ID_SIZE];
    bool base64;
    double patience; /* how long to wait for the end, unless the call has a `wait` parameter */
    json_t *record;
    struct timer *tending; /* repeats api.command_tend until the worker has the command */
    json_int_t after;      /* the last event that was read; -1 before `start` */

    /* A cell's `result` stream: what has been read and not yet parsed, how much was read, and what it adds to
     * the record. */
    struct evbuffer *results;
    size_t results_seen;
    char *results_text;

    /* While large output is written into the record, a page at a time. */
    json_int_t until;
    const char *stream;
    struct evbuffer *carry; /* the start of a character, or of a group of three bytes */
    struct evbuffer *whole; /* the answer of a sub-call */
};

/* Makes the call's context, and listens for the command's changes. */
struct follower *follower_new(struct call *call, const char *id, const char *encoding, double patience);
/* Follows another command in place of the first. */
void follower_turn_to(struct call *call, const char *id);
