/* Upgrades a request to a byte tunnel to a port on the sandbox's loopback. */
#include "server/api/files/files.h"
#include "server/api/files/shape.h"

#include "paddock/base/loop.h"
#include "paddock/net/relay.h"
#include "paddock/protocol/frame.h"
#include "server/call/call_query.h"
#include "server/workers/admission_query.h"
#include "server/workers/worker_stream.h"

#include <string.h>

#define PROTOCOL "paddock-tunnel"

struct tunnel {
    struct bufferevent *stream; /* until the relay takes it */
    struct relay *relay;
};

static void hang_up(struct call *call)
{
    struct tunnel *tunnel = CALL_CONTEXT(call, struct tunnel);
    if (tunnel->stream)
        bufferevent_free(TAKE(tunnel->stream));
    relay_free(TAKE(tunnel->relay));
}

static void on_end(void *arg)
{
    struct call *call = arg;
    hang_up(call);
    if (call->http)
        http_upgrade_close(call->http);
}

static void on_socket(void *arg, int fd, const void *early, size_t size)
{
    struct call *call = arg;
    struct tunnel *tunnel = CALL_CONTEXT(call, struct tunnel);
    evutil_make_socket_nonblocking(fd);
    if (size)
        bufferevent_write(tunnel->stream, early, size);
    tunnel->relay = relay_new(must(bufferevent_socket_new(loop, fd, 0)), TAKE(tunnel->stream), on_end, call);
}

static void on_answer(struct bufferevent *stream, void *arg)
{
    struct call *call = arg;
    AUTO_FRAME struct frame frame = {0};
    struct error err;
    int taken = frame_take(bufferevent_get_input(stream), 8 * KIB, &frame, &err);
    if (!taken || call_is_over(call))
        return;
    if (taken < 0 || shape_error(frame.head, &err)) {
        hang_up(call);
        call_fail(call, &err);
        return;
    }
    bufferevent_disable(stream, EV_READ);
    bufferevent_setcb(stream, NULL, NULL, NULL, NULL);
    call_upgrade(call, PROTOCOL, on_socket);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    if (what & BEV_EVENT_CONNECTED)
        return;
    hang_up(arg);
    call_refuse(arg, "worker_unavailable", "The sandbox broke off before the port answered. Try again.");
}

static void on_open(struct call *call, struct bufferevent *stream)
{
    static const struct timeval patience = {.tv_sec = 120};
    struct tunnel *tunnel = CALL_CONTEXT(call, struct tunnel);
    tunnel->stream = stream;
    bufferevent_setcb(stream, on_answer, NULL, on_event, call);
    bufferevent_set_timeouts(stream, &patience, &patience);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
    on_answer(stream, call);
}

static void on_admitted(struct call *call, const struct admission *admission, const struct result *result)
{
    json_auto_t *request = json_pack("{s:s,s:I}", "op", "port", "port", json_int(call->params, "port"));
    worker_stream_open(call, admission, request, on_open);
}

/* Only a caller who may use the scope is told what the request lacks. */
static void on_checked(struct call *call, const struct result *result)
{
    call_refuse(call, "invalid_request",
                "This route is a tunnel. Send 'Connection: Upgrade' and 'Upgrade: " PROTOCOL
                "', or use paddock forward.");
}

void files_port_open(struct call *call)
{
    static const struct admission_steps steps = {.on_admitted = on_admitted};
    const char *upgrade = call->http ? http_header(call->http, "Upgrade") : NULL;
    CALL_CONTEXT_NEW(call, struct tunnel, hang_up);
    call->on_gone = hang_up;
    if (upgrade && !strcasecmp(upgrade, PROTOCOL))
        admission_query(call, call->body, &steps);
    else
        call_query_recheck(call, false, on_checked);
}
