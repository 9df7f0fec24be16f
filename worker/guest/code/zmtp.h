/* As much of ZeroMQ's wire protocol (ZMTP 3.0, with no security mechanism) as a client of a Jupyter kernel
 * needs. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

#define ZMTP_PARTS_MAX 16 /* any further parts of a message are left out */

struct zmtp_part {
    char *data;
    size_t size;
};

/* Zeroed but for `limit`, it is at the start of a connection. */
struct zmtp_reader {
    size_t limit; /* a message that is larger loses the part that passes this, and those after it */
    bool greeted, ready;
    uint64_t skipping;

    /* The message so far. */
    struct zmtp_part parts[ZMTP_PARTS_MAX];
    size_t count, size;
    bool cut, whole;
};

/* `type` is "DEALER" or "SUB". */
void zmtp_add_greeting(struct evbuffer *out, const char *type);
void zmtp_add_part(struct evbuffer *out, const void *data, size_t size, bool more);
/* 1: the reader holds a whole message, until the next call. 0: more bytes are needed. -1: they are not ZMTP.
 */
MUST_CHECK int zmtp_read(struct zmtp_reader *reader, struct evbuffer *in, struct error *err);
void zmtp_forget_message(struct zmtp_reader *reader);
