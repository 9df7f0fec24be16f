#include "server/call/access_watch.h"

#include "paddock/base/loop.h"
#include "server/call/call_query.h"
#include "server/database/pubsub.h"

#include <math.h>

#define RECHECK_SECONDS 15

struct access_watch {
    struct call_hook hook;
    struct pubsub_listener authority;
    struct timer *timer;
    double confirmed_at, expires_at;
};

static void on_allowed(struct call *call, const struct result *result)
{
    if (call->access_watch)
        call->access_watch->confirmed_at = loop_now();
}

static void schedule(const struct access_watch *watch)
{
    double left = watch->expires_at - loop_now();
    timer_set(watch->timer, left > 0 && left < RECHECK_SECONDS ? left : RECHECK_SECONDS);
}

static void recheck(void *arg)
{
    struct call *call = arg;
    const struct access_watch *watch = call->access_watch;
    double trusted_until = fmin(watch->confirmed_at + ACCESS_UNCONFIRMED_SECONDS, watch->expires_at);
    schedule(watch);
    call_query_recheck(call, loop_now() < trusted_until, on_allowed);
}

static void on_authority(void *arg, json_t *news)
{
    timer_set(((struct access_watch *)arg)->timer, 0);
}

static void on_gone(struct call *call)
{
    AUTO_FREE struct access_watch *watch = TAKE(call->access_watch);
    pubsub_leave(&watch->authority);
    timer_free(watch->timer);
}

void access_watch_start(struct call *call)
{
    if (call->access_watch || call->state == CALL_GONE)
        return;
    struct access_watch *watch = call->access_watch = xcalloc(sizeof *watch);
    *watch = (struct access_watch){.hook = {.on_gone = on_gone},
                                   .authority = {.on_wake = on_authority, .arg = watch},
                                   .timer = timer_new(recheck, call),
                                   .confirmed_at = loop_now(),
                                   .expires_at = INFINITY};
    call_add_hook(call, &watch->hook);
    pubsub_listen(&watch->authority, "auth", call->tenant_id);
    timer_set(watch->timer, RECHECK_SECONDS);
}

void access_watch_expect_end(struct call *call, double seconds)
{
    access_watch_start(call);
    if (!call->access_watch)
        return;
    call->access_watch->expires_at = loop_now() + seconds;
    schedule(call->access_watch);
}
