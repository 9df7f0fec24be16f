#include "worker/sandbox/file_relay.h"

#include "paddock/base/buffer.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/net/relay.h"
#include "paddock/protocol/frame.h"

#include <event2/event.h>
#include <sys/param.h>
#include <sys/socket.h>

#define HIGH_WATER (256 * KIB)

struct file_relay {
    struct bufferevent *server, *helper;
    struct evbuffer *outgoing;
    size_t due; /* raw bytes that the server has announced, and not sent yet */
    bool server_left, helper_left, helper_is_deaf;
    void (*on_end)(void *arg, const json_t *done);
    void *arg;
};

static size_t unsent(struct bufferevent *connection)
{
    return evbuffer_get_length(bufferevent_get_output(connection));
}

static void set_reading(struct bufferevent *connection, bool wanted)
{
    if (wanted != (bool)(bufferevent_get_enabled(connection) & EV_READ))
        (wanted ? bufferevent_enable : bufferevent_disable)(connection, EV_READ);
}

/* Each side learns of the other's leaving after its last bytes. The call lasts until the helper has gone too,
 * so that a helper which still works is still counted. */
static void settle(struct file_relay *relay)
{
    if (relay->server_left && relay->helper_left) {
        relay->on_end(relay->arg, NULL);
        return;
    }
    if (relay->helper_left && !unsent(relay->server))
        shutdown(bufferevent_getfd(relay->server), SHUT_WR);
    if (relay->server_left && !unsent(relay->helper))
        shutdown(bufferevent_getfd(relay->helper), SHUT_WR);
    set_reading(relay->server,
                !relay->server_left && (relay->helper_is_deaf || unsent(relay->helper) < HIGH_WATER));
    set_reading(relay->helper, !relay->helper_left && unsent(relay->server) < HIGH_WATER);
}

static void pass_back(struct file_relay *relay)
{
    struct evbuffer *in = bufferevent_get_input(relay->helper);
    bool has_more = evbuffer_get_length(in) >= 4 * KIB;
    buffer_move(relay->outgoing, in);
    if (has_more)
        relay_read_burst(relay->helper, relay->outgoing, RELAY_BURST_MAX);
    relay_write(relay->server, relay->outgoing);
}

static void on_helper_read(struct bufferevent *helper, void *arg)
{
    struct file_relay *relay = arg;
    /* Its next write fails, which stops its work. */
    if (relay->server_left)
        shutdown(bufferevent_getfd(helper), SHUT_RD);
    if (relay->server_left)
        evbuffer_drain(bufferevent_get_input(helper), SIZE_MAX);
    else
        pass_back(relay);
    settle(relay);
}

static void take_bytes(struct file_relay *relay, struct evbuffer *in)
{
    relay->due -= buffer_move_some(relay->outgoing, in, relay->due);
    if (relay->due)
        relay->due -= relay_read_burst(relay->server, relay->outgoing, MIN(relay->due, RELAY_BURST_MAX));
}

static void on_server_read(struct bufferevent *server, void *arg)
{
    struct file_relay *relay = arg;
    struct evbuffer *in = bufferevent_get_input(server);
    for (int taken = 1; taken && evbuffer_get_length(in);) {
        AUTO_FRAME struct frame frame = {0};
        struct error err;
        if (relay->due) {
            take_bytes(relay, in);
        } else if ((taken = frame_take(in, KIB, &frame, &err)) < 0 || json_get(frame.head, "done")) {
            bool is_clean = !relay->helper_left && !evbuffer_get_length(relay->outgoing);
            relay->on_end(relay->arg, is_clean ? frame.head : NULL);
            return;
        } else if (taken) {
            frame_add(relay->outgoing, frame.head, NULL, 0);
            relay->due = (size_t)json_int(frame.head, "bytes");
        }
    }
    if (relay->helper_is_deaf)
        evbuffer_drain(relay->outgoing, SIZE_MAX);
    relay_write(relay->helper, relay->outgoing);
    settle(relay);
}

static void on_written(struct bufferevent *connection, void *arg)
{
    settle(arg);
}

static void on_server_event(struct bufferevent *server, short what, void *arg)
{
    struct file_relay *relay = arg;
    relay->server_left = true;
    bufferevent_disable(server, EV_WRITE);
    evbuffer_unfreeze(bufferevent_get_output(server), 1);
    evbuffer_drain(bufferevent_get_output(server), SIZE_MAX);
    settle(relay);
}

/* What a helper sent before it stopped reading is still passed on, since it may explain why. */
static void on_helper_event(struct bufferevent *helper, short what, void *arg)
{
    struct file_relay *relay = arg;
    relay->helper_is_deaf = true;
    relay->helper_left |= !(what & BEV_EVENT_WRITING);
    settle(relay);
}

struct file_relay *file_relay_new(struct bufferevent *server, struct bufferevent *helper,
                                  void (*on_end)(void *arg, const json_t *done), void *arg)
{
    struct file_relay *relay = xcalloc(sizeof *relay);
    *relay = (struct file_relay){server, helper, must(evbuffer_new()), .on_end = on_end, .arg = arg};
    bufferevent_setcb(server, on_server_read, on_written, on_server_event, relay);
    bufferevent_setcb(helper, on_helper_read, on_written, on_helper_event, relay);
    bufferevent_set_max_single_write(helper, 2 * HIGH_WATER);
    pass_back(relay);
    settle(relay);
    return relay;
}

void file_relay_free(struct file_relay *relay)
{
    if (relay)
        evbuffer_free(relay->outgoing);
    free(relay);
}
