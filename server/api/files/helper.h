/* A call's conversation with a file helper in its sandbox; worker/guest/files/files.h has the frames.
 * Whatever the helper sends is hostile: it is bounded here, and only members of a known shape are passed on.
 */
#pragma once

#include "server/api/files/shape.h"
#include "server/call/once.h"

#include <event2/bufferevent.h>

/* Past this many unsent bytes, in either direction, their source is paused. */
#define HELPER_HIGH_WATER (512 * KIB)

/* The steps of one kind of file call. A frame for which there is no step fails the call. Each step borrows a
 * copy of the frame's body that has been checked against its shape. */
struct helper_script {
    const char *op;
    bool only_reads; /* so it may be dropped as soon as its client leaves */
    bool streams;    /* the request's body goes to the helper as it comes */
    const struct shape *begin, *item, *end;
    void (*on_begin)(struct call *call, json_t *body);
    void (*on_item)(struct call *call, json_t *item);
    /* Where the next `size` bytes should go, or NULL to refuse them. */
    struct evbuffer *(*on_bytes)(struct call *call, uint64_t size);
    void (*on_end)(struct call *call, json_t *body);
};

/* The call's context. */
struct helper {
    const struct helper_script *script;
    json_t *request;
    struct link_peer *worker;
    struct bufferevent *stream;
    bool begun;
    bool reserved;         /* room for a large answer has been asked for */
    uint64_t received;     /* raw bytes announced so far */
    uint64_t due;          /* of those, the ones still to come */
    struct evbuffer *sink; /* where they go */
    size_t items_size;

    /* For a call with an Idempotency-Key. */
    struct once once;
    char guest[ID_SIZE]; /* empty unless the helper keeps a receipt */
    bool acting;         /* it was told to act, so its answer is awaited even if the client leaves */
    json_t *earlier;     /* the first call's answer, while this one's body is compared */

    /* The script's own. */
    json_t *items;
    struct evbuffer *bytes;
    uint64_t expected, sent;
};

/* Asks for an admission, and sends the helper its body and its query. The script may add to the request that
 * is returned before the loop's next turn. */
json_t *helper_start(struct call *call, const struct helper_script *script);
/* Whether the helper may now stay silent for any length of time. */
void helper_allow_silence(struct call *call, bool allowed);
/* Drains `bytes` into the stream. Returns whether there is room for more. */
bool helper_send(struct call *call, struct evbuffer *bytes);
/* Says that those were all the bytes, upon which the helper acts. */
void helper_send_end(struct call *call);
/* Fails the call because of what the helper sent. */
void helper_reject(struct call *call);
/* A step that answers 200 with the result. */
void helper_reply(struct call *call, json_t *body);
