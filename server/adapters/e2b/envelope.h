/* The frames of Connect's streams: a byte of flags, a big-endian length of four, and that much JSON. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>

enum { ENVELOPE_MESSAGE = 0, ENVELOPE_END = 2 };

void envelope_add(struct evbuffer *out, int flags, const json_t *message);
/* Takes one plain frame's object from `in`. `*message` stays NULL until a whole frame is there. */
MUST_CHECK int envelope_take(struct evbuffer *in, json_t **message, struct error *err);
