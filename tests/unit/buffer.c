/* Bytes that come one at a time, for a peer that does not read, hold little more memory than their number. */
/* Links: worker/inspect/share.c worker/inspect/wire.c */
#include "paddock/base/buffer.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/relay.h"
#include "paddock/protocol/frame.h"
#include "tests/unit/tap.h"
#include "worker/inspect/wire.h"

#define PIECES 20000

/* Each block takes at least 1 KiB. */
static void check_packed(struct evbuffer *buffer, const char *what)
{
    size_t size = evbuffer_get_length(buffer), blocks = (size_t)evbuffer_peek(buffer, -1, NULL, NULL, 0);
    ok(size >= PIECES && blocks * KIB <= 2 * size, "%s keeps %zu bytes in %zu blocks", what, size, blocks);
}

static void test_queues(void)
{
    struct evbuffer *piece = evbuffer_new();
    struct bufferevent *relayed = bufferevent_socket_new(loop, -1, 0);
    struct bufferevent *framed = bufferevent_socket_new(loop, -1, 0);
    struct wire *wire = wire_new(NULL, NULL, NULL);
    json_auto_t *head = json_object();
    for (int i = 0; i < PIECES; i++) {
        evbuffer_add(piece, "x", 1);
        relay_write(relayed, piece);
        frame_send(framed, head, NULL, 0);
        evbuffer_add(wire->out, "x", 1);
        wire_flush(wire);
    }
    check_packed(bufferevent_get_output(relayed), "a relay");
    check_packed(bufferevent_get_output(framed), "a queue of frames");
    check_packed(wire->unsent, "an inspected connection");
    wire_free(wire);
    bufferevent_free(framed);
    bufferevent_free(relayed);
    evbuffer_free(piece);
}

static void test_order(void)
{
    static unsigned char sent[1 << 20];
    struct evbuffer *from = evbuffer_new(), *to = evbuffer_new();
    size_t moved = 0;
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (unsigned char)tap_random(256);
    for (size_t at = 0; at < sizeof sent; at += KIB) {
        evbuffer_add(from, sent + at, KIB);
        if (!tap_random(4))
            moved += buffer_move_some(to, from, tap_random(8 * KIB));
    }
    is_int(moved, evbuffer_get_length(to), "it says how much it moved");
    buffer_move(to, from);
    ok(evbuffer_get_length(to) == sizeof sent && !memcmp(evbuffer_pullup(to, -1), sent, sizeof sent),
       "pieces of any size arrive whole and in order");
    evbuffer_free(from);
    evbuffer_free(to);
}

int main(void)
{
    loop_open();
    test_queues();
    test_order();
    loop_close();
    return tap_done();
}
