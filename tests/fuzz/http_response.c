/* Whatever an origin says, and however it is cut up, the client does not get the secret. The first byte sets
 * the size of the pieces. */
/* Links: worker/inspect/response.c worker/inspect/request.c */
/* Links: worker/inspect/mask.c worker/inspect/websocket.c */
#include "paddock/base/memory.h"
#include "worker/inspect/response.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#define SECRET "zKz.zK"
#define OUTPUT_MAX MIB

static void keep(void *arg, const char *data, size_t size)
{
    evbuffer_add(arg, data, size);
}

static bool has_secret(struct evbuffer *text)
{
    return evbuffer_search(text, SECRET, strlen(SECRET), NULL).pos >= 0;
}

/* As the client reads it, with the chunks joined. */
static void check_body(struct evbuffer *out)
{
    struct evbuffer *body = must(evbuffer_new());
    struct reader *reader = reader_new(false);
    struct message_head head;
    struct error err;
    if (reader_take_head(reader, out, &head, &err) > 0 && head.status >= 200) {
        int taken = reader_take_body(reader, out, keep, body, &err);
        assert(taken >= 0 && !has_secret(body));
    }
    reader_free(reader);
    evbuffer_free(body);
}

/* Likewise, with each message's fragments joined. */
static void check_frames(struct evbuffer *out)
{
    struct evbuffer *message = must(evbuffer_new()), *control = must(evbuffer_new());
    unsigned char opening[2], more;
    for (size_t size, scanned = 0; (size = message_measure_head(out, &scanned));) {
        bool is_last = !memcmp(evbuffer_pullup(out, (ssize_t)size) + strlen("HTTP/1.1 "), "101", 3);
        evbuffer_remove_buffer(out, control, size);
        if (is_last)
            break;
    }
    while (evbuffer_remove(out, opening, 2) == 2) {
        uint64_t length = opening[1] < 126 ? opening[1] : 0;
        for (int left = opening[1] == 126   ? 2
                        : opening[1] == 127 ? 8
                                            : 0;
             left && evbuffer_remove(out, &more, 1) == 1; left--)
            length = length << 8 | more;
        evbuffer_add(control, " ", 1);
        evbuffer_remove_buffer(out, opening[0] & 0x08 ? control : message, length);
        if ((opening[0] & 0x88) == 0x80)
            evbuffer_add(message, " ", 1);
    }
    assert(!has_secret(message) && !has_secret(control));
    evbuffer_free(message);
    evbuffer_free(control);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct field upgrade = {"Upgrade", "websocket"};
    static const struct message_head request = {.method = "GET",
                                                .target = "/",
                                                .is_1_1 = true,
                                                .keep_alive = true,
                                                .fields = &upgrade,
                                                .field_count = 1};
    struct evbuffer *in = must(evbuffer_new()), *out = must(evbuffer_new());
    json_auto_t *masks = json_pack("[s]", SECRET);
    struct response *response = response_new(&request, masks, out);
    struct error err;
    for (size_t at = 1, piece; at < size && !response_progress(response)->done; at += piece) {
        piece = MIN(size - at, data[0] + 1U);
        evbuffer_add(in, data + at, piece);
        if (response_take(response, in, at + piece == size, OUTPUT_MAX, &err))
            break;
    }
    if (response_progress(response)->status == 101) {
        check_frames(out);
    } else {
        assert(!has_secret(out));
        check_body(out);
    }
    response_free(response);
    evbuffer_free(in);
    evbuffer_free(out);
    return 0;
}
