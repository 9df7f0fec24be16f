#include "worker/guest/port.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/port_dial.h"
#include "paddock/net/relay.h"
#include "worker/guest/link.h"

#include <sys/socket.h>

#define FAST_STREAMS 8 /* further ones get small buffers, to fit the guest's spare memory */

struct port_stream {
    struct bufferevent *worker; /* until the relay takes it */
    struct port_dial *dial;
    struct relay *relay;
    bool no_half_close;
};

static size_t count;

static void stream_free(void *arg)
{
    AUTO_FREE struct port_stream *stream = arg;
    if (stream->worker)
        bufferevent_free(stream->worker);
    port_dial_free(stream->dial);
    relay_free(stream->relay);
    count--;
}

static void on_flushed(struct bufferevent *worker, void *arg)
{
    stream_free(arg);
}

static void on_worker_left(struct bufferevent *worker, short what, void *arg)
{
    stream_free(arg);
}

static int new_socket(void *arg, int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static void on_dialled(void *arg, const json_t *answer, struct bufferevent *connection)
{
    struct port_stream *stream = arg;
    frame_add(bufferevent_get_output(stream->worker), answer, NULL, 0);
    if (!connection) {
        bufferevent_setcb(stream->worker, NULL, on_flushed, on_worker_left, stream);
        return;
    }
    stream->relay = relay_new(TAKE(stream->worker), connection, stream_free, stream);
    if (stream->no_half_close)
        relay_end_with_near(stream->relay);
    if (count > FAST_STREAMS)
        relay_limit(stream->relay, 4 * KIB);
}

static void on_request(struct bufferevent *worker, void *arg)
{
    static const struct port_dial_events events = {new_socket, on_dialled};
    struct port_stream *stream = arg;
    struct error err;
    AUTO_FRAME struct frame request = {0};
    int taken = frame_take(bufferevent_get_input(worker), 4 * KIB, &request, &err);
    if (taken < 0) {
        stream_free(stream);
    } else if (taken) {
        bufferevent_disable(worker, EV_READ);
        stream->no_half_close = json_flag(request.head, "no_half_close");
        stream->dial = port_dial_new(json_int(request.head, "port"), &events, stream);
    }
}

int port_serve(json_int_t call, struct error *err)
{
    struct bufferevent *worker = link_dial(json_pack("{s:s,s:I}", "type", "stream", "call", call));
    if (!worker)
        return fail(err, "no_capacity", "The sandbox has no room for another connection. Close some.");
    struct port_stream *stream = xcalloc(sizeof *stream);
    stream->worker = worker;
    count++;
    bufferevent_setcb(worker, on_request, NULL, on_worker_left, stream);
    bufferevent_enable(worker, EV_READ);
    return 0;
}
