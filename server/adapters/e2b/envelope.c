#include "server/adapters/e2b/envelope.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <arpa/inet.h>
#include <string.h>

#define HEAD_SIZE 5
#define FRAME_MAX (12 * MIB) /* 8 MiB of input, in base64 */

void envelope_add(struct evbuffer *out, int flags, const json_t *message)
{
    AUTO_FREE char *text = json_print(message);
    uint32_t length = htonl(strlen(text));
    evbuffer_add(out, &(unsigned char){flags}, 1);
    evbuffer_add(out, &length, sizeof length);
    evbuffer_add(out, text, strlen(text));
}

int envelope_take(struct evbuffer *in, json_t **message, struct error *err)
{
    unsigned char head[HEAD_SIZE];
    uint32_t length;
    if (evbuffer_copyout(in, head, sizeof head) < HEAD_SIZE)
        return 0;
    memcpy(&length, head + 1, sizeof length);
    size_t size = ntohl(length);
    if (head[0] != ENVELOPE_MESSAGE || size > FRAME_MAX)
        return fail(err, "invalid_request", "A Connect frame must be uncompressed, and of at most 12 MiB.");
    if (evbuffer_get_length(in) < HEAD_SIZE + size)
        return 0;
    const char *frame = (char *)evbuffer_pullup(in, (ssize_t)(HEAD_SIZE + size));
    json_auto_t *parsed = json_loadb(frame + HEAD_SIZE, size, JSON_REJECT_DUPLICATES, NULL);
    evbuffer_drain(in, HEAD_SIZE + size);
    if (!json_is_object(parsed))
        return fail(err, "invalid_request", "The frame must hold a JSON object, with no NUL in its strings.");
    *message = json_incref(parsed);
    return 0;
}
