#include "worker/guest/input.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <event2/buffer.h>
#include <unistd.h>

#define PENDING_MAX (8 * MIB)

struct input {
    int fd;
    bool is_terminal, closing, mid_line;
    struct evbuffer *pending;
    struct event *writable;
};

static void on_writable(int fd, short what, void *arg)
{
    struct input *input = arg;
    if (evbuffer_get_length(input->pending) && evbuffer_write(input->pending, input->fd) < 0 &&
        errno != EAGAIN) {
        /* The command has stopped reading, as `head` does. What else is sent goes the same way. */
        evbuffer_drain(input->pending, evbuffer_get_length(input->pending));
    }
    if (evbuffer_get_length(input->pending)) {
        event_add(input->writable, NULL);
    } else if (input->closing && !input->is_terminal) {
        event_del(input->writable);
        close(TAKE_FD(input->fd));
    }
}

struct input *input_new(int fd, bool is_terminal)
{
    struct input *input = xcalloc(sizeof *input);
    *input = (struct input){.fd = fd,
                            .is_terminal = is_terminal,
                            .pending = must(evbuffer_new()),
                            .writable = must(event_new(loop, fd, EV_WRITE, on_writable, input))};
    return input;
}

int input_write(struct input *input, const unsigned char *data, size_t size, bool last, struct error *err)
{
    if (!input || input->closing)
        return size ? fail(err, "conflict",
                           "the command's standard input is closed; start it with open_stdin to write to it")
                    : 0;
    if (size && evbuffer_get_length(input->pending) >= PENDING_MAX)
        return fail(err, "rate_limited",
                    "the command has 8 MiB of input that it has not read; send this again later");
    evbuffer_add(input->pending, data, size);
    if (size)
        input->mid_line = data[size - 1] != '\n' && data[size - 1] != '\r';
    /* A terminal's end of file is Ctrl-D at the start of a line. Elsewhere it only passes the line on. */
    if (last && input->is_terminal)
        evbuffer_add(input->pending, "\4\4", input->mid_line ? 2 : 1);
    input->closing = last;
    on_writable(input->fd, EV_WRITE, input);
    return 0;
}

int input_terminal(const struct input *input)
{
    return input && input->is_terminal ? input->fd : -1;
}

void input_free(struct input *input)
{
    if (!input)
        return;
    event_free(input->writable);
    evbuffer_free(input->pending);
    memory_close_local(&input->fd);
    free(input);
}
