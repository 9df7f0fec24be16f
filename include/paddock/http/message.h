/* Reads HTTP/1 messages from a buffer, with llhttp. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

#define MESSAGE_HEAD_MAX ((size_t)64 * 1024)
#define MESSAGE_FIELDS_MAX 1000

struct field {
    const char *name, *value;
};

enum framing { FRAMING_NONE, FRAMING_SIZED, FRAMING_CHUNKED, FRAMING_UNTIL_END };

/* It lasts until its reader is reset. No text in it has a control character, but for the tab. */
struct message_head {
    const char *method, *target; /* of a request */
    int status;                  /* of a response */
    const char *phrase;
    bool is_1_1, keep_alive;
    enum framing framing;
    uint64_t length;
    const struct field *fields;
    size_t field_count;
};

struct reader;
struct reader *reader_new(bool of_requests);
/* Takes NULL. */
void reader_free(struct reader *reader);
/* Makes it ready for the next message. */
void reader_reset(struct reader *reader);

/* Each of these two takes what it reads from `in`, and gives 1 when it is done, 0 if it needs more, or -1.
 * The error's code is "head_too_large" or "bad_request", and its detail quotes nothing of the input. */
MUST_CHECK int reader_take_head(struct reader *reader, struct evbuffer *in, struct message_head *head,
                                struct error *err);
/* Gives `on_data` the body without its framing. Trailers are dropped. */
MUST_CHECK int reader_take_body(struct reader *reader, struct evbuffer *in,
                                void (*on_data)(void *arg, const char *data, size_t size), void *arg,
                                struct error *err);

/* The size of the head at the front of `in`, or 0 while it is not whole. `scanned` starts at 0, and spares
 * the next call what this one has seen. */
size_t message_measure_head(struct evbuffer *in, size_t *scanned);
/* The first of that name, or NULL. */
const char *message_field(const struct message_head *head, const char *name);
/* Whether a field's name is one of `names`, which ends with NULL. Some servers take `_` for `-`, so this
 * does. */
bool message_names(const char *name, const char *const *names);
/* Whether the field is about one connection, or about framing, so that a proxy writes its own. */
bool message_is_hop_field(const char *name);

void message_write_field(struct evbuffer *out, const char *name, const char *value);
/* Writes the fields that say how the body is framed. */
void message_write_framing(struct evbuffer *out, enum framing framing, uint64_t length);
void message_write_data(struct evbuffer *out, enum framing framing, const char *data, size_t size);
void message_write_end(struct evbuffer *out, enum framing framing);
