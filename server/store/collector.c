#include "server/store/collector.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "server/database/database.h"
#include "server/store/offload.h"
#include "server/store/store.h"

#include <string.h>

static struct timer *timer; /* NULL once closed */
static json_t *outcomes;    /* not yet in the database */
static size_t under_way;

static size_t number_at(const json_t *pair, size_t index)
{
    return json_integer_value(json_array_get(pair, index));
}

/* What is kept stays where it is, so a reader gets the same bytes from the old object and the new. */
static int erase(void *chore, struct error *err)
{
    const char *key = json_str(chore, "key");
    const json_t *keep = json_get(chore, "keep"), *span;
    if (!json_array_size(keep))
        return store_remove(key, err);
    span = json_array_get(keep, json_array_size(keep) - 1);
    size_t size = number_at(span, 0) + number_at(span, 1), reached = 0, i;
    AUTO_FREE char *pack = store_read(key, 0, size, err);
    if (!pack)
        return -1;
    json_array_foreach (keep, i, span) {
        memset(pack + reached, 0, number_at(span, 0) - reached);
        reached = number_at(span, 0) + number_at(span, 1);
    }
    return store_write(key, pack, size, err);
}

static void on_erased(void *arg, const struct error *err)
{
    json_auto_t *chore = arg;
    if (!timer)
        return;
    if (err)
        log_error("collect garbage: %s", err->detail);
    json_array_append_new(outcomes, json_pack("{s:s,s:I,s:b,s:b}", "key", json_str(chore, "key"), "trimmed",
                                              json_int(chore, "trimmed"), "done", !err, "removed",
                                              !json_array_size(json_get(chore, "keep"))));
    if (!--under_way)
        timer_set(timer, 0);
}

static void on_chores(void *arg, const struct error *err, const struct result *result)
{
    if (!timer)
        return;
    /* Outcomes are sent once: by a second time, the lease could be another server's. */
    json_array_clear(outcomes);
    size_t count = under_way = err ? 0 : json_array_size(result->body);
    if (!count)
        timer_set(timer, 1);
    for (size_t i = 0; i < count; i++)
        offload_start(erase, on_erased, json_deep_copy(json_array_get(result->body, i)));
}

static void ask(void *arg)
{
    database_call(DATABASE_LANE_SYSTEM, "store_chores", json_pack("{s:O}", "chores", outcomes), NULL, 0,
                  on_chores, NULL);
}

void collector_open(void)
{
    outcomes = json_array();
    timer = timer_new(ask, NULL);
    timer_set(timer, 1);
}

void collector_close(void)
{
    timer_free(TAKE(timer));
    json_decref(TAKE(outcomes));
}
