#include "server/database/pubsub.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "server/database/database.h"

#include <string.h>

#define COALESCE_SECONDS 0.02
#define POLL_SECONDS 1
#define UNSENT_MAX 20000

struct topic {
    TAILQ_ENTRY(topic) link;
    TAILQ_HEAD(, pubsub_listener) listeners;
    char *name;
};

static struct map topics;
static TAILQ_HEAD(, topic) all = TAILQ_HEAD_INITIALIZER(all);
static char server_id[ID_SIZE];
static json_t *unsent, *snapshot;
static struct timer *notifier, *poller;

void pubsub_listen(struct pubsub_listener *listener, const char *kind, const char *id)
{
    AUTO_FREE char *name = xprintf("%s:%s", kind, id);
    pubsub_leave(listener);
    struct topic *topic = map_get(&topics, name);
    if (!topic) {
        topic = xcalloc(sizeof *topic);
        topic->name = TAKE(name);
        TAILQ_INIT(&topic->listeners);
        TAILQ_INSERT_TAIL(&all, topic, link);
        map_put(&topics, topic->name, topic);
    }
    listener->topic = topic;
    TAILQ_INSERT_TAIL(&topic->listeners, listener, link);
}

void pubsub_leave(struct pubsub_listener *listener)
{
    struct topic *topic = TAKE(listener->topic);
    if (!topic)
        return;
    TAILQ_REMOVE(&topic->listeners, listener, link);
    if (!TAILQ_EMPTY(&topic->listeners))
        return;
    TAILQ_REMOVE(&all, topic, link);
    map_remove(&topics, topic->name);
    free(topic->name);
    free(topic);
}

void pubsub_wake(const char *name, json_t *news)
{
    struct topic *topic = map_get(&topics, name);
    struct pubsub_listener *listener;
    if (!topic)
        return;
    TAILQ_FOREACH (listener, &topic->listeners, link)
        listener->on_wake(listener->arg, news);
}

static void wake_all(void)
{
    struct topic *topic;
    TAILQ_FOREACH (topic, &all, link)
        pubsub_wake(topic->name, NULL);
}

/* Wakes listeners on every server. */
static void publish(const char *topic)
{
    pubsub_wake(topic, NULL);
    if (json_object_size(unsent) < UNSENT_MAX)
        json_object_set_new(unsent, topic, json_true());
    timer_within(notifier, COALESCE_SECONDS);
}

/* A notification is "SERVER TOPIC". This server has woken its listeners for its own already. */
static void hear(const char *payload)
{
    const char *space = strchr(payload, ' ');
    if (space && strncmp(payload, server_id, ID_SIZE - 1) != 0)
        pubsub_wake(space + 1, NULL);
}

static void notify(void *arg)
{
    database_call(DATABASE_LANE_SYSTEM, "notify",
                  json_pack("{s:s,s:o}", "server", server_id, "topics", unsent), NULL, 0, NULL, NULL);
    unsent = json_object();
}

static void on_changes(void *arg, const struct error *failure, const struct result *result)
{
    size_t i;
    const char *seen;
    json_t *changed, *topic;
    struct error err;
    timer_set(poller, POLL_SECONDS);
    if (failure)
        return;
    if (json_parse(result->more, "the list of changed topics", &err, "{s:s,s:[],s:o}", "snapshot", &seen,
                   "topics", "topics", &changed)) {
        log_error("%s", err.detail);
        return;
    }
    json_decref(snapshot);
    snapshot = json_string(seen);
    json_array_foreach (changed, i, topic)
        if (json_is_string(topic)) /* an event that has no topic of its own gives null */
            pubsub_wake(json_string_value(topic), NULL);
}

static void poll_changes(void *arg)
{
    database_call(DATABASE_LANE_SYSTEM, "changes", json_pack("{s:O?}", "snapshot", snapshot), NULL, 0,
                  on_changes, NULL);
}

void pubsub_open(void)
{
    database_on_topics(&(struct database_topic_events){publish, hear, wake_all});
    id_random(server_id);
    unsent = json_object();
    notifier = timer_new(notify, NULL);
    poller = timer_new(poll_changes, NULL);
    timer_set(poller, 0);
}

void pubsub_close(void)
{
    timer_free(notifier);
    timer_free(poller);
    json_decref(unsent);
    json_decref(snapshot);
}
