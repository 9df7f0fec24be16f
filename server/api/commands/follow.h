/* Following a recorded command: to its end, or event by event. All output comes from the database, so a
 * reader sees only what is durable and holds up nobody. */
#pragma once

#include "server/call/call.h"

/* The state of every call that reads a command. */
struct follower {
    char id[ID_SIZE];
    bool base64;
    double patience; /* how long to wait for the end, unless the call has a `wait` parameter */
    json_t *record;
    json_int_t after; /* the last event that was read; -1 before `start` */

    /* While large output is written into the record, a page at a time. */
    json_int_t until;
    const char *stream;
    struct evbuffer *carry; /* the start of a character, or of a group of three bytes */
    struct evbuffer *whole; /* the answer of a sub-call */
};

/* Makes the call's state, and listens for the command's changes. */
struct follower *follow_begin(struct call *call, const char *id, const char *encoding, double patience);

/* Answers with the record and its output when the command has ended, or patience has. `news` may be NULL. */
void follow_record(struct call *call, json_t *news);
void follow_events(struct call *call, json_t *news);
