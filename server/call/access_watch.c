#include "server/call/access_watch.h"

#include "paddock/base/loop.h"
#include "server/database/pubsub.h"

#define RECHECK_SECONDS 15

struct access_watch {
    struct pubsub_listener authority;
    struct timer *timer;
};

static void on_allowed(struct call *call, const struct result *result)
{
}

static void recheck(void *arg)
{
    struct call *call = arg;
    timer_set(call->access_watch->timer, RECHECK_SECONDS);
    call_recheck(call, on_allowed);
}

static void on_authority(void *arg, json_t *news)
{
    timer_set(((struct access_watch *)arg)->timer, 0);
}

void access_watch_start(struct call *call)
{
    if (call->access_watch || call->gone)
        return;
    struct access_watch *watch = call->access_watch = xcalloc(sizeof *watch);
    *watch = (struct access_watch){.authority = {.on_wake = on_authority, .arg = watch},
                                   .timer = timer_new(recheck, call)};
    pubsub_listen(&watch->authority, "auth", call->tenant_id);
    timer_set(watch->timer, RECHECK_SECONDS);
}

void access_watch_free(struct access_watch *watch)
{
    if (!watch)
        return;
    pubsub_leave(&watch->authority);
    timer_free(watch->timer);
    free(watch);
}
