#include "server/workers/worker_stream.h"

#include "paddock/base/loop.h"
#include "server/call/access_watch.h"
#include "server/workers/worker_call.h"

struct opening {
    struct call *call;
    struct link_peer *peer;
    json_t *first_frame;
    struct timer *retry;
    double give_up;
    void (*next)(struct call *call, struct bufferevent *stream);
};

static void on_link(void *arg, struct bufferevent *link, const struct http_reply *failure)
{
    struct opening *opening = arg;
    /* Nothing has been asked of the sandbox yet, so trying again is safe. */
    if (failure && loop_now() < opening->give_up && opening->call->state != CALL_GONE) {
        timer_set(opening->retry, WORKER_RETRY_SECONDS);
        return;
    }
    if (failure) {
        struct http_reply reply = *failure;
        worker_explain(&reply);
        call_fail(opening->call, &reply.error);
    } else if (call_is_over(opening->call)) {
        bufferevent_free(link);
    } else {
        if (json_is(json_get(opening->first_frame, "request"), "op", "port"))
            link_allow_stalls(link);
        link_begin(link, "/stream", opening->first_frame);
        opening->next(opening->call, link);
    }
    timer_free(opening->retry);
    json_decref(opening->first_frame);
    call_release(opening->call);
    free(opening->peer);
    free(opening);
}

static void take_link(void *arg)
{
    struct opening *opening = arg;
    link_take(opening->peer, on_link, opening);
}

void worker_stream_open(struct call *call, const struct admission *admission, json_t *request,
                        void (*next)(struct call *call, struct bufferevent *stream))
{
    const struct worker_address *worker = &admission->worker;
    if (!worker->url) {
        call_fail(call, &worker_revoked);
        return;
    }
    struct opening *opening = xcalloc(sizeof *opening);
    *opening = (struct opening){.call = call,
                                .peer = worker_peer(worker),
                                .first_frame =
                                    json_pack("{s:O,s:O}", "sandbox", admission->sandbox, "request", request),
                                .retry = timer_new(take_link, opening),
                                .give_up = loop_now() + (worker->up ? WORKER_PATIENCE_SECONDS : 0),
                                .next = next};
    call_hold(call);
    access_watch_start(call);
    take_link(opening);
}
