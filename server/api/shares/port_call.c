#include "server/api/shares/port_call.h"

#include "paddock/base/loop.h"
#include "paddock/protocol/frame.h"
#include "server/api/files/shape.h"
#include "server/workers/worker_stream.h"

/* A call's context. */
struct port_call {
    struct call *call;
    struct admission *admission;
    int port;
    struct timer *start;
    struct bufferevent *stream;
    port_call_done *done; /* NULL once it has been called, or nobody waits */
    void *arg;
};

static void clear(struct call *call)
{
    admission_free(CALL_CONTEXT(call, struct port_call)->admission);
}

static void give_up(struct call *call, const struct error *err)
{
    struct port_call *dial = CALL_CONTEXT(call, struct port_call);
    if (dial->done)
        TAKE(dial->done)(dial->arg, NULL, err);
}

static void on_answer(struct bufferevent *stream, void *arg)
{
    struct port_call *dial = arg;
    AUTO_FRAME struct frame frame = {0};
    struct error err;
    int taken = frame_take(bufferevent_get_input(stream), 8 * KIB, &frame, &err);
    if (!taken)
        return;
    if (taken > 0 && !shape_error(frame.head, &err)) {
        bufferevent_set_timeouts(stream, NULL, NULL);
        TAKE(dial->done)(dial->arg, TAKE(dial->stream), NULL);
        return;
    }
    if (json_flag(frame.head, "closed"))
        fail(&err, "port_closed", "Nothing listens on port %d in the sandbox. Start the app, and try again.",
             dial->port);
    give_up(dial->call, &err);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    if (!(what & BEV_EVENT_CONNECTED))
        give_up(((struct port_call *)arg)->call,
                &(struct error){"worker_unavailable",
                                "The sandbox broke off before the port answered. Try again."});
}

static void on_open(struct call *call, struct bufferevent *stream)
{
    static const struct timeval patience = {.tv_sec = 120};
    struct port_call *dial = CALL_CONTEXT(call, struct port_call);
    dial->stream = stream;
    bufferevent_setcb(stream, on_answer, NULL, on_event, dial);
    bufferevent_set_timeouts(stream, &patience, &patience);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
    on_answer(stream, dial);
}

static void start(void *arg)
{
    struct port_call *dial = arg;
    json_auto_t *request =
        json_pack("{s:s,s:i,s:b}", "op", "port", "port", dial->port, "no_half_close", true);
    worker_stream_open(dial->call, dial->admission, request, on_open);
}

struct port_call *port_call_new(const struct call *as, const struct admission *admission, int port,
                                double delay, port_call_done *done, void *arg)
{
    struct call *call = call_new(NULL);
    struct port_call *dial = CALL_CONTEXT_NEW(call, struct port_call, clear);
    *dial =
        (struct port_call){call, admission_copy(admission), port, timer_new(start, dial), NULL, done, arg};
    call_inherit(call, as);
    json_object_update(call->params, as->params);
    call->route = as->route;
    call->paid = true;
    call->word_error = give_up;
    timer_set(dial->start, delay);
    return dial;
}

void port_call_free(struct port_call *dial)
{
    if (!dial)
        return;
    dial->done = NULL;
    timer_free(dial->start);
    if (dial->stream)
        bufferevent_free(dial->stream);
    call_drop(dial->call);
}
