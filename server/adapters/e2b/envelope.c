#include "server/adapters/e2b/envelope.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <arpa/inet.h>
#include <string.h>

#define FRAME_MAX (12 * MIB) /* 8 MiB of input, in base64 */

void envelope_add(struct evbuffer *out, int flags, const json_t *message)
{
    AUTO_FREE char *text = json_print(message);
    uint32_t length = htonl(strlen(text));
    evbuffer_add(out, &(unsigned char){flags}, 1);
    evbuffer_add(out, &length, sizeof length);
    evbuffer_add(out, text, strlen(text));
}

int envelope_peek(struct evbuffer *in, size_t *size, struct error *err)
{
    unsigned char head[ENVELOPE_HEAD_SIZE];
    uint32_t length;
    *size = 0;
    if (evbuffer_copyout(in, head, sizeof head) < ENVELOPE_HEAD_SIZE)
        return 0;
    memcpy(&length, head + 1, sizeof length);
    *size = ntohl(length);
    if (head[0] != ENVELOPE_MESSAGE || *size > FRAME_MAX)
        return fail(err, "invalid_request", "A Connect frame must be uncompressed, and of at most 12 MiB.");
    return evbuffer_get_length(in) >= ENVELOPE_HEAD_SIZE + *size;
}

void envelope_take(struct evbuffer *in, size_t size, struct evbuffer *text)
{
    evbuffer_drain(in, ENVELOPE_HEAD_SIZE);
    evbuffer_remove_buffer(in, text, size);
}
