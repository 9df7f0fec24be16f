#include "server/call/wait.h"

#include "paddock/base/loop.h"
#include "server/database/pubsub.h"

struct wait {
    struct call *call;
    struct call_hook hook;
    struct pubsub_listener topic, authority;
    struct timer *timer;
    bool woken, access_changed;
    json_t *news;
    void (*next)(struct call *call, json_t *news);
};

static void on_wake(void *arg, json_t *news)
{
    struct wait *wait = arg;
    wait->woken = true;
    if (news && !wait->news)
        wait->news = json_incref(news);
    if (wait->next)
        timer_set(wait->timer, 0);
}

static void on_authority(void *arg, json_t *news)
{
    ((struct wait *)arg)->access_changed = true;
    on_wake(arg, NULL);
}

static void on_timer(void *arg)
{
    struct wait *wait = arg;
    json_auto_t *news = TAKE(wait->news);
    /* A step that gets news may answer without a query. If keys or roles have changed it gets none, so that
     * it queries, and the call is authorized again. */
    bool access_changed = wait->access_changed;
    wait->woken = wait->access_changed = false;
    TAKE(wait->next)(wait->call, access_changed ? NULL : news);
}

static void on_gone(struct call *call)
{
    AUTO_FREE struct wait *wait = TAKE(call->wait);
    pubsub_leave(&wait->topic);
    pubsub_leave(&wait->authority);
    timer_free(wait->timer);
    json_decref(wait->news);
}

static struct wait *wait_of(struct call *call)
{
    if (call->wait)
        return call->wait;
    struct wait *wait = call->wait = xcalloc(sizeof *wait);
    *wait = (struct wait){.call = call,
                          .hook = {.on_gone = on_gone},
                          .topic = {.on_wake = on_wake, .arg = wait},
                          .authority = {.on_wake = on_authority, .arg = wait},
                          .timer = timer_new(on_timer, wait)};
    call_add_hook(call, &wait->hook);
    pubsub_listen(&wait->authority, "auth", call->tenant_id);
    return wait;
}

void wait_listen(struct call *call, const char *kind, const char *id)
{
    if (call->state != CALL_GONE)
        pubsub_listen(&wait_of(call)->topic, kind, id);
}

void wait_for(struct call *call, double seconds, void (*next)(struct call *call, json_t *news))
{
    if (call->state == CALL_GONE)
        return;
    if (call->http)
        http_watch(call->http);
    wait_of(call)->next = next;
    timer_set(call->wait->timer, call->wait->woken ? 0 : seconds);
}

double wait_left(const struct call *call, double fallback)
{
    const json_t *seconds = json_get(call->params, "wait");
    return call->started + (seconds ? json_number_value(seconds) : fallback) - loop_now();
}
