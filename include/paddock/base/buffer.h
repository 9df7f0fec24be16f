/* Passes a stream's bytes from one buffer to the next. */
#pragma once

#include <event2/buffer.h>

/* Moves the first `most` bytes of `from`, or all of them if it has fewer, and says how many that was. Use it
 * in place of evbuffer_add_buffer wherever a peer chooses the size of the pieces. */
size_t buffer_move_some(struct evbuffer *to, struct evbuffer *from, size_t most);
void buffer_move(struct evbuffer *to, struct evbuffer *from);
