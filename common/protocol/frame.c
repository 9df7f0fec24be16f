#include "paddock/protocol/frame.h"

#include "paddock/base/buffer.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <arpa/inet.h>
#include <string.h>

struct sizes {
    uint32_t head, data;
};

void frame_clear(struct frame *frame)
{
    json_decref(frame->head);
    free(frame->data);
    *frame = (struct frame){0};
}

void frame_add(struct evbuffer *out, const json_t *head, const void *data, size_t size)
{
    AUTO_FREE char *text = json_print(head);
    struct sizes sizes = {htonl(strlen(text)), htonl(size)};
    evbuffer_expand(out,
                    sizeof sizes + strlen(text) + size); /* in one block, so that sending needs no copy */
    evbuffer_add(out, &sizes, sizeof sizes);
    evbuffer_add(out, text, strlen(text));
    if (size)
        evbuffer_add(out, data, size);
}

void frame_send(struct bufferevent *connection, const json_t *head, const void *data, size_t size)
{
    struct evbuffer *frame = must(evbuffer_new()), *queue = bufferevent_get_output(connection);
    frame_add(frame, head, data, size);
    /* After a failure the frame is queued, and the bufferevent reports it. */
    if (!evbuffer_get_length(queue))
        evbuffer_write(frame, bufferevent_getfd(connection));
    buffer_move(queue, frame);
    evbuffer_free(frame);
}

static int check_sizes(struct sizes *sizes, size_t limit, struct error *err)
{
    *sizes = (struct sizes){ntohl(sizes->head), ntohl(sizes->data)};
    if ((uint64_t)sizes->head + sizes->data > limit)
        return fail(err, "too_large", "a frame is larger than %zu bytes", limit);
    return 0;
}

static int parse_head(struct frame *frame, const char *text, size_t size, struct error *err)
{
    frame->head = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    if (json_is_object(frame->head))
        return 1;
    frame_clear(frame);
    return fail(err, "invalid_request", "a frame does not start with a JSON object");
}

int frame_take(struct evbuffer *in, size_t limit, struct frame *frame, struct error *err)
{
    struct sizes sizes;
    if (evbuffer_copyout(in, &sizes, sizeof sizes) < (ssize_t)sizeof sizes)
        return 0;
    if (check_sizes(&sizes, limit, err))
        return -1;
    if (evbuffer_get_length(in) < sizeof sizes + sizes.head + sizes.data)
        return 0;
    AUTO_FREE char *text = xcalloc(sizes.head);
    *frame =
        (struct frame){.data = must(malloc(sizes.data + 1UL)), .size = sizes.data, .head_size = sizes.head};
    evbuffer_drain(in, sizeof sizes);
    evbuffer_remove(in, text, sizes.head);
    evbuffer_remove(in, frame->data, sizes.data);
    return parse_head(frame, text, sizes.head, err);
}

int frame_write(int fd, const json_t *head, const void *data, size_t size, struct error *err)
{
    AUTO_FREE char *text = json_print(head);
    struct sizes sizes = {htonl(strlen(text)), htonl(size)};
    if (file_write_all(fd, &sizes, sizeof sizes) || file_write_all(fd, text, strlen(text)) ||
        file_write_all(fd, data, size))
        return fail_errno(err, "write a frame");
    return 0;
}

int frame_read(int fd, size_t limit, struct frame *frame, struct error *err)
{
    struct sizes sizes;
    ssize_t got = file_read_all(fd, &sizes, sizeof sizes);
    if (got == 0)
        return 0;
    if (got != sizeof sizes)
        return fail(err, "internal", "the connection broke inside a frame");
    if (check_sizes(&sizes, limit, err))
        return -1;
    AUTO_FREE char *text = xcalloc(sizes.head);
    *frame = (struct frame){.data = must(malloc(sizes.data + 1UL)), .size = sizes.data};
    if (file_read_all(fd, text, sizes.head) != sizes.head ||
        file_read_all(fd, frame->data, sizes.data) != sizes.data) {
        frame_clear(frame);
        return fail(err, "internal", "the connection broke inside a frame");
    }
    return parse_head(frame, text, sizes.head, err);
}
