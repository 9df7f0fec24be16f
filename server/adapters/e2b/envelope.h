/* The frames of Connect's streams: a byte of flags, a big-endian length of four, and that much JSON. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>

#define ENVELOPE_HEAD_SIZE 5

enum { ENVELOPE_MESSAGE = 0, ENVELOPE_END = 2 };

void envelope_add(struct evbuffer *out, int flags, const json_t *message);
/* Looks at the next frame. Gives 1 if it is whole, 0 if not yet, and -1 if it is not a plain one. `size` is
 * that of its JSON, or 0 until that is known. */
MUST_CHECK int envelope_peek(struct evbuffer *in, size_t *size, struct error *err);
/* Moves the JSON of that whole frame to `text`. */
void envelope_take(struct evbuffer *in, size_t size, struct evbuffer *text);
