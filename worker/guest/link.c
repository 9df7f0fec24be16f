#include "worker/guest/link.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/secret.h"
#include "paddock/protocol/guest.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define REDIAL_SECONDS 0.1

static char token[SECRET_HEX_SIZE];
static struct bufferevent *control;
static struct timer *redial;
static double dialled_at;
static struct link_handlers handlers;

static int connect_worker(int flags)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = GUEST_SOCKET};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    return fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) ? -1 : TAKE_FD(fd);
}

struct bufferevent *link_dial(json_t *hello)
{
    json_auto_t *head = hello;
    int fd = connect_worker(SOCK_NONBLOCK);
    if (fd < 0)
        return NULL;
    struct bufferevent *connection = must(bufferevent_socket_new(loop, fd, BEV_OPT_CLOSE_ON_FREE));
    json_object_set_new(head, "token", json_string(token));
    frame_add(bufferevent_get_output(connection), head, NULL, 0);
    return connection;
}

static int dial_bare(json_t *hello, int flags)
{
    json_auto_t *head = hello;
    struct error err;
    json_object_set_new(head, "token", json_string(token));
    AUTO_CLOSE int fd = connect_worker(flags);
    return fd < 0 || frame_write(fd, head, NULL, 0, &err) ? -1 : TAKE_FD(fd);
}

int link_dial_socket(json_t *hello)
{
    return dial_bare(hello, SOCK_NONBLOCK);
}

int link_dial_once(json_t *hello)
{
    int fd = dial_bare(hello, 0);
    explicit_bzero(token, sizeof token);
    return fd;
}

void link_send(const json_t *head, const void *data, size_t size)
{
    if (control)
        frame_send(control, head, data, size);
}

static void on_closed(struct bufferevent *connection, short what, void *arg)
{
    bufferevent_free(TAKE(control));
    /* Dial again at once, unless that was just tried. If the worker was replaced while the sandbox slept, a
     * call is already waiting. */
    timer_set(redial, loop_now() > dialled_at + REDIAL_SECONDS ? 0 : REDIAL_SECONDS);
}

static void on_read(struct bufferevent *connection, void *arg)
{
    struct error err;
    struct frame frame = {0};
    int taken;
    while ((taken = frame_take(bufferevent_get_input(connection), GUEST_FRAME_MAX, &frame, &err)) > 0) {
        handlers.on_frame(&frame);
        frame_clear(&frame);
    }
    if (taken < 0)
        on_closed(connection, 0, NULL);
}

static void dial(void *arg)
{
    dialled_at = loop_now();
    control = link_dial(handlers.make_hello());
    if (!control) {
        timer_set(redial, REDIAL_SECONDS);
        return;
    }
    bufferevent_setcb(control, on_read, NULL, on_closed, NULL);
    bufferevent_set_max_single_write(control, 4 * GUEST_CHUNK_MAX);
    bufferevent_enable(control, EV_READ);
    handlers.on_connected();
}

void link_open(const char *secret, struct link_handlers given)
{
    handlers = given;
    snprintf(token, sizeof token, "%s", secret);
    redial = timer_new(dial, NULL);
    dial(NULL);
}
