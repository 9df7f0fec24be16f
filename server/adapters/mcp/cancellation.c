#include "server/adapters/mcp/cancellation.h"

#include "paddock/base/loop.h"
#include "server/database/pubsub.h"

#include <string.h>

/* A cancellation can arrive before its request, and a notification between servers can be lost. So a watch
 * also polls the database. */
#define FIRST_LOOK_SECONDS 0.5
#define LOOK_SECONDS 5
#define OVERTAKE_SECONDS 30

struct cancellation_watch {
    struct call *run;
    call_step *on_cancelled;
    char name[SECRET_HEX_SIZE];
    double since; /* an earlier cancellation was meant for another request */
    struct timer *timer;
    struct pubsub_listener listener;
};

struct sending {
    struct call *call;
    call_step *next;
};

/* Every client counts its ids from 0, and many users' clients may share a key. So a request is known by its
 * key and its session too. False if it has no session: its id could then be anybody's. */
static bool name_request(const struct call *client, json_t *id, char name[SECRET_HEX_SIZE])
{
    const char *session = http_header(client->http, "Mcp-Session-Id") ?: "";
    if (!*session || !*client->tenant_id) /* the operator can run no tool */
        return false;
    json_auto_t *parts =
        json_pack("[s,o,O]", client->key_hash, json_from_bytes(session, strlen(session)), id);
    AUTO_FREE char *text = json_print(parts);
    secret_mac("mcp request", text, strlen(text), name);
    return true;
}

static void on_stored(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct sending *sending = arg;
    if (err)
        call_fail(sending->call, err);
    else
        sending->next(sending->call);
    call_release(sending->call);
}

void cancellation_send(struct call *call, json_t *id, call_step *next)
{
    char name[SECRET_HEX_SIZE];
    if (!name_request(call, id, name)) {
        next(call);
        return;
    }
    struct sending *sending = xcalloc(sizeof *sending);
    *sending = (struct sending){call, next};
    call_hold(call);
    database_call(call->tenant_id, "cancellation_put",
                  json_pack("{s:s,s:s}", "tenant_id", call->tenant_id, "name", name), NULL, 0, on_stored,
                  sending);
}

static void on_looked(void *arg, const struct error *err, const struct result *result)
{
    struct cancellation_watch *watch = arg;
    if (err || !json_flag(result->more, "cancelled"))
        timer_within(watch->timer, LOOK_SECONDS);
    else if (watch->on_cancelled && !call_is_over(watch->run))
        TAKE(watch->on_cancelled)(watch->run);
    call_release(watch->run);
}

static void look(void *arg)
{
    struct cancellation_watch *watch = arg;
    struct call *run = watch->run;
    if (call_is_over(run))
        return;
    call_hold(run);
    database_call(run->tenant_id, "cancellation_find",
                  json_pack("{s:s,s:s,s:f}", "tenant_id", run->tenant_id, "name", watch->name, "seconds",
                            loop_now() - watch->since),
                  NULL, 0, on_looked, watch);
}

static void on_wake(void *arg, json_t *news)
{
    timer_set(((struct cancellation_watch *)arg)->timer, 0);
}

struct cancellation_watch *cancellation_watch(const struct call *client, json_t *id, struct call *run,
                                              call_step *on_cancelled)
{
    char name[SECRET_HEX_SIZE];
    if (!name_request(client, id, name))
        return NULL;
    struct cancellation_watch *watch = xcalloc(sizeof *watch);
    *watch = (struct cancellation_watch){.run = run,
                                         .on_cancelled = on_cancelled,
                                         .since = client->started - OVERTAKE_SECONDS,
                                         .timer = timer_new(look, watch),
                                         .listener = {.on_wake = on_wake, .arg = watch}};
    memcpy(watch->name, name, sizeof name);
    pubsub_listen(&watch->listener, "cancellation", watch->name);
    timer_set(watch->timer, FIRST_LOOK_SECONDS);
    return watch;
}

void cancellation_free(struct cancellation_watch *watch)
{
    if (!watch)
        return;
    pubsub_leave(&watch->listener);
    timer_free(watch->timer);
    free(watch);
}
