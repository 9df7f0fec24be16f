/* The unit of every private protocol: a JSON object, then raw bytes.
 *
 *     4 bytes: size of the JSON | 4 bytes: size of the data | JSON | data     (sizes are big-endian)
 */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#define AUTO_FRAME __attribute__((cleanup(frame_clear)))

struct frame {
    json_t *head;
    unsigned char *data;
    size_t size;
    size_t head_size; /* as text; frame_take sets it */
};

void frame_clear(struct frame *frame);

void frame_add(struct evbuffer *out, const json_t *head, const void *data, size_t size);
/* The same for a plain socket, which gets what it will take at once, and not on the loop's next turn. */
void frame_send(struct bufferevent *connection, const json_t *head, const void *data, size_t size);
/* 1: a frame was taken from `in`. 0: it is not whole yet. -1: it is malformed, or larger than `limit`. */
MUST_CHECK int frame_take(struct evbuffer *in, size_t limit, struct frame *frame, struct error *err);

/* The same on a blocking descriptor. frame_read gives 0 at a clean end of file. */
MUST_CHECK int frame_write(int fd, const json_t *head, const void *data, size_t size, struct error *err);
MUST_CHECK int frame_read(int fd, size_t limit, struct frame *frame, struct error *err);
