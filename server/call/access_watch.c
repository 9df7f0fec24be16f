#include "server/call/access_watch.h"

#include "paddock/base/loop.h"
#include "server/database/pubsub.h"

#define RECHECK_SECONDS 15

struct guard {
    struct hub_listener authority;
    struct timer *timer;
};

static void on_allowed(struct call *call, const struct result *result)
{
}

static void recheck(void *arg)
{
    struct call *call = arg;
    timer_set(call->guard->timer, RECHECK_SECONDS);
    call_recheck(call, on_allowed);
}

static void on_authority(void *arg, json_t *news)
{
    timer_set(((struct guard *)arg)->timer, 0);
}

void guard_start(struct call *call)
{
    if (call->guard || call->gone)
        return;
    struct guard *guard = call->guard = xcalloc(sizeof *guard);
    *guard = (struct guard){.authority = {.on_wake = on_authority, .arg = guard},
                            .timer = timer_new(recheck, call)};
    hub_listen(&guard->authority, "auth", call->tenant_id);
    timer_set(guard->timer, RECHECK_SECONDS);
}

void guard_free(struct guard *guard)
{
    if (!guard)
        return;
    hub_leave(&guard->authority);
    timer_free(guard->timer);
    free(guard);
}
