/* Each `holds` report lists everything that is held, and a sandbox has at most one report queued. So a
 * sandbox cannot fill the queue by connecting and leaving as fast as it can. */
#include "worker/proxy/holds.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/proxy/connection.h"
#include "worker/proxy/exchange.h"
#include "worker/proxy/parent.h"

#include <stdlib.h>
#include <string.h>

struct holds {
    LIST_ENTRY(holds) link;
    const struct connection_set *connections;
    struct timer *timer;
    bool changed, queued;
};

static LIST_HEAD(, holds) all;

/* One entry for each approval and command, oldest first, with the time that its last connection has left.
 * A client that has closed its side has most likely given up, so it does not count. */
static json_t *describe(const struct connection_set *connections)
{
    json_t *list = must(json_array());
    json_auto_t *entries = must(json_object());
    const struct connection *connection;
    TAILQ_FOREACH (connection, &connections->list, link) {
        const struct request *request = connection->exchange ? exchange_request(connection->exchange) : NULL;
        if (request ? request->state != REQUEST_HELD
                    : connection->state != CONNECTION_HELD || connection->client_done)
            continue;
        const char *approval_id = request ? request->approval_id : connection->approval_id;
        AUTO_FREE char *key = xprintf("%s/%s", approval_id, connection->command_id);
        json_t *entry = json_object_get(entries, key);
        if (!entry) {
            entry = must(json_pack("{ss ss?}", "approval_id", approval_id, "command_id",
                                   *connection->command_id ? connection->command_id : NULL));
            json_object_set_new(entries, key, entry);
            json_array_append(list, entry);
        }
        double left = (request ? request->waits_until : connection->waits_until) - loop_now();
        if (left > json_real_value(json_object_get(entry, "seconds_left")))
            json_object_set_new(entry, "seconds_left", json_real(left));
    }
    return must(json_pack("{ss ss so}", "kind", "holds", "scope_id", connections->scope_id, "holds", list));
}

/* The sandbox may have gone meanwhile, so it is found by its id. */
static void on_stored(void *arg, const json_t *item)
{
    struct holds *holds;
    LIST_FOREACH (holds, &all, link) {
        if (strcmp(holds->connections->scope_id, json_str(item, "scope_id")) != 0)
            continue;
        holds->queued = false;
        if (holds->changed)
            timer_set(holds->timer, 0);
    }
}

static void send_holds(void *arg)
{
    struct holds *holds = arg;
    holds->changed = false;
    holds->queued = true;
    parent_report(&(struct report){.item = describe(holds->connections), .on_durable = on_stored});
}

void holds_changed(struct holds *holds)
{
    holds->changed = true;
    if (!holds->queued)
        timer_set(holds->timer, 0);
}

struct holds *holds_new(const struct connection_set *connections)
{
    struct holds *holds = xcalloc(sizeof *holds);
    *holds = (struct holds){.connections = connections, .timer = timer_new(send_holds, holds)};
    LIST_INSERT_HEAD(&all, holds, link);
    return holds;
}

void holds_free(struct holds *holds)
{
    if (holds->changed)
        parent_report(&(struct report){.item = describe(holds->connections)});
    timer_free(holds->timer);
    LIST_REMOVE(holds, link);
    free(holds);
}
