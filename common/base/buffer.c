#include "paddock/base/buffer.h"

#include "paddock/base/memory.h"

#include <stdint.h>
#include <sys/param.h>

#define SMALL_PIECE (2 * KIB)

/* libevent moves a piece together with its block, which takes at least 1 KiB. Bytes that came one at a time
 * would then hold a thousand times the memory that a limit on the buffer's length counts. So a small piece is
 * copied, if there are others for it to join. */
size_t buffer_move_some(struct evbuffer *to, struct evbuffer *from, size_t most)
{
    size_t size = MIN(most, evbuffer_get_length(from));
    if (size >= SMALL_PIECE || !evbuffer_get_length(to)) {
        evbuffer_remove_buffer(from, to, size);
    } else if (size) {
        evbuffer_add(to, must(evbuffer_pullup(from, (ssize_t)size)), size);
        evbuffer_drain(from, size);
    }
    return size;
}

void buffer_move(struct evbuffer *to, struct evbuffer *from)
{
    buffer_move_some(to, from, SIZE_MAX);
}
