/* Server-sent events: however the bytes are cut, the same events come. */
/* Links: cli/client/sse.c */
#include "cli/client/sse.h"

#include <assert.h>
#include <stdint.h>

static int collect(void *events, const char *name, json_t *data, struct error *err)
{
    json_array_append(events, data);
    return 0;
}

static json_t *parse(const uint8_t *data, size_t size, size_t piece)
{
    struct sse sse = {.on_event = collect, .arg = json_array()};
    struct error err;
    for (size_t at = 0; at < size && !sse_feed(&sse, data + at, piece < size - at ? piece : size - at, &err);)
        at += piece;
    sse_reset(&sse);
    return sse.arg;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *whole = parse(data, size, size), *cut = parse(data, size, 1 + size % 7);
    assert(json_equal(whole, cut));
    return 0;
}
