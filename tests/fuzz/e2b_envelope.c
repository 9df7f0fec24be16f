/* Connect's frames: however the bytes are cut the same messages come, and each survives being framed again.
 */
/* Links: server/adapters/e2b/envelope.c */
#include "server/adapters/e2b/envelope.h"

#include <assert.h>
#include <stdint.h>

static json_t *parse(const uint8_t *data, size_t size, size_t piece)
{
    struct evbuffer *in = evbuffer_new();
    json_t *messages = json_array();
    struct error err;
    for (size_t at = 0;;) {
        size_t length;
        int whole = envelope_peek(in, &length, &err);
        if (whole < 0 || (!whole && at >= size))
            break;
        if (whole) {
            struct evbuffer *text = evbuffer_new();
            envelope_take(in, length, text);
            assert(evbuffer_get_length(text) == length);
            json_t *message = json_loadb((char *)evbuffer_pullup(text, -1), length, 0, NULL);
            evbuffer_free(text);
            json_array_append_new(messages, message);
        } else {
            evbuffer_add(in, data + at, piece < size - at ? piece : size - at);
            at += piece;
        }
    }
    evbuffer_free(in);
    return messages;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *whole = parse(data, size, size), *cut = parse(data, size, 1 + size % 7);
    assert(json_equal(whole, cut));
    struct evbuffer *out = evbuffer_new();
    for (size_t i = 0; i < json_array_size(whole); i++)
        envelope_add(out, ENVELOPE_MESSAGE, json_array_get(whole, i));
    json_auto_t *again = parse(evbuffer_pullup(out, -1), evbuffer_get_length(out), 64);
    assert(json_equal(whole, again));
    evbuffer_free(out);
    return 0;
}
