/* A Content-Type on the first line, then a multipart body: however that is cut, the same parts come, and
 * little is held back. */
/* Links: server/adapters/e2b/multipart.c */
#include "server/adapters/e2b/multipart.h"

#include "paddock/base/memory.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

/* Gives each part's bytes, among notes of every step. */
static struct evbuffer *parse(struct multipart parser, const uint8_t *data, size_t size, size_t piece)
{
    struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
    struct error err;
    enum multipart_step step;
    for (size_t at = 0; (step = multipart_next(&parser, in, out, &err)) != MULTIPART_MORE || at < size;) {
        if (step == MULTIPART_MORE) {
            assert(evbuffer_get_length(in) < MULTIPART_HEAD_MAX);
            evbuffer_add(in, data + at, piece < size - at ? piece : size - at);
            at += piece;
            continue;
        }
        evbuffer_add_printf(out, "<%d %d %s>", step, parser.is_file, parser.filename);
        if (step == MULTIPART_BAD || step == MULTIPART_END)
            break;
    }
    evbuffer_add(out, "", 1);
    evbuffer_free(in);
    return out;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = memchr(data, '\n', size);
    struct multipart parser = {0};
    struct error err;
    AUTO_FREE char *type = end ? strndup((const char *)data, end - data) : NULL;
    if (!type || multipart_begin(&parser, type, &err))
        return 0;
    size -= end + 1 - data;
    struct evbuffer *whole = parse(parser, end + 1, size, size),
                    *cut = parse(parser, end + 1, size, 1 + size % 7);
    assert(evbuffer_get_length(whole) == evbuffer_get_length(cut));
    assert(!memcmp(evbuffer_pullup(whole, -1), evbuffer_pullup(cut, -1), evbuffer_get_length(cut)));
    evbuffer_free(whole);
    evbuffer_free(cut);
    return 0;
}
