#include "worker/inspect/websocket.h"

#include "paddock/base/buffer.h"
#include "paddock/base/memory.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define CONTROL_MAX 125
#define WAITING_MAX 1024 /* frames that may queue behind bytes that the mask holds */
#define GATHERED_MAX 256 /* frames whose data is joined before it goes to the mask */

enum { FINAL = 0x80, RESERVED = 0x70, CONTROL = 0x08, MASKED = 0x80, LENGTH = 0x7f };

/* What precedes a frame's data in the output. All of a control frame is here. */
struct opening {
    TAILQ_ENTRY(opening) link;
    uint64_t left; /* of its data, which is still to come out of the mask */
    size_t size;
    unsigned char bytes[];
};

struct websocket {
    struct evbuffer *out;
    struct evbuffer *gathered; /* fragments' data, on its way to the mask */
    struct mask *data_mask, *control_mask;
    TAILQ_HEAD(opening_queue, opening) waiting;
    size_t waiting_count;
    uint64_t unread; /* of the frame that is being read */
    bool is_final;
};

static void emit(void *arg, const char *data, size_t size)
{
    struct websocket *websocket = arg;
    TAILQ_FOREACH_SAFE (opening, &websocket->waiting, link) {
        size_t part = MIN(size, opening->left);
        evbuffer_add(websocket->out, opening->bytes, opening->size);
        evbuffer_add(websocket->out, data, part);
        opening->size = 0;
        data += part;
        size -= part;
        if ((opening->left -= part))
            break;
        TAILQ_REMOVE(&websocket->waiting, opening, link);
        websocket->waiting_count--;
        free(opening);
    }
}

static void append_control(void *arg, const char *data, size_t size)
{
    struct opening *opening = TAILQ_LAST(&((struct websocket *)arg)->waiting, opening_queue);
    memcpy(opening->bytes + opening->size, data, size);
    opening->size += size;
}

struct websocket *websocket_new(json_t *secrets, struct evbuffer *out)
{
    struct websocket *websocket = xcalloc(sizeof *websocket);
    *websocket = (struct websocket){.out = out,
                                    .gathered = must(evbuffer_new()),
                                    .data_mask = mask_new(secrets, emit, websocket),
                                    .control_mask = mask_new(secrets, append_control, websocket)};
    TAILQ_INIT(&websocket->waiting);
    return websocket;
}

void websocket_free(struct websocket *websocket)
{
    if (!websocket)
        return;
    TAILQ_FOREACH_SAFE (opening, &websocket->waiting, link)
        free(opening);
    mask_free(websocket->data_mask);
    mask_free(websocket->control_mask);
    evbuffer_free(websocket->gathered);
    free(websocket);
}

void websocket_set_secrets(struct websocket *websocket, json_t *secrets)
{
    mask_set(websocket->data_mask, secrets);
    mask_set(websocket->control_mask, secrets);
}

/* Gives 1 if it took one, and 0 if it needs more. */
static int take_opening(struct websocket *websocket, struct evbuffer *in)
{
    unsigned char bytes[2 + CONTROL_MAX];
    size_t have = (size_t)evbuffer_copyout(in, bytes, sizeof bytes);
    if (have < 2)
        return 0;
    uint64_t length = bytes[1] & LENGTH;
    size_t size = length == 127 ? 10 : length == 126 ? 4 : 2, inside = bytes[0] & CONTROL ? length : 0;
    if (bytes[0] & RESERVED || bytes[1] & MASKED || inside > CONTROL_MAX ||
        websocket->waiting_count == WAITING_MAX)
        return -1;
    if (have < size + inside)
        return 0;
    for (size_t i = 2; i < size; i++)
        length = (i == 2 ? 0 : length << 8) | bytes[i];
    evbuffer_drain(in, size + inside);

    struct opening *opening = xcalloc(sizeof *opening + size + inside);
    websocket->unread = opening->left = length - inside;
    websocket->is_final = (bytes[0] & (FINAL | CONTROL)) == FINAL;
    memcpy(opening->bytes, bytes, opening->size = size);
    TAILQ_INSERT_TAIL(&websocket->waiting, opening, link);
    websocket->waiting_count++;
    mask_feed(websocket->control_mask, (const char *)bytes + size, inside);
    mask_finish(websocket->control_mask);
    return 1;
}

static void pass_gathered(struct websocket *websocket, bool ends_message)
{
    size_t size = evbuffer_get_length(websocket->gathered);
    mask_feed(websocket->data_mask, (const char *)evbuffer_pullup(websocket->gathered, -1), size);
    evbuffer_drain(websocket->gathered, size);
    if (ends_message)
        mask_finish(websocket->data_mask);
    emit(websocket, "", 0);
}

int websocket_take(struct websocket *websocket, struct evbuffer *in)
{
    int taken = 0, frames = 0;
    while (evbuffer_get_length(in) && (taken = websocket->unread ? 1 : take_opening(websocket, in)) > 0) {
        websocket->unread -= buffer_move_some(websocket->gathered, in, websocket->unread);
        bool ends_message = !websocket->unread && websocket->is_final;
        if (ends_message || ++frames % GATHERED_MAX == 0)
            pass_gathered(websocket, ends_message);
    }
    pass_gathered(websocket, false);
    return taken < 0 ? -1 : 0;
}
