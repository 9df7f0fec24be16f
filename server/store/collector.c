#include "server/store/collector.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "server/base/offload.h"
#include "server/database/database.h"
#include "server/store/store.h"

#include <string.h>

static struct timer *timer; /* NULL once closed */
static json_t *outcomes;    /* not yet in the database */
static size_t under_way;
static bool measuring;

/* A pack to erase, whole or in part. */
struct chore {
    char *key;
    json_int_t trimmed; /* goes back to the database with the outcome */
    size_t span_count;
    struct span {
        json_int_t start, size;
    } keep[]; /* in order; with none, the pack is removed */
};

static void chore_free(struct chore *chore)
{
    free(chore->key);
    free(chore);
}

static struct chore *chore_parse(const json_t *value, struct error *err)
{
    const char *key;
    json_int_t trimmed, reached = 0;
    json_t *keep;
    if (json_parse(value, "a chore", err, "{s:s,s:I,s:[],s:o}", "key", &key, "trimmed", &trimmed, "keep",
                   "keep", &keep))
        return NULL;
    AUTO_FREE struct chore *chore = xcalloc(sizeof *chore + json_array_size(keep) * sizeof *chore->keep);
    for (; chore->span_count < json_array_size(keep); chore->span_count++) {
        struct span *span = &chore->keep[chore->span_count];
        if (json_parse(json_array_get(keep, chore->span_count), "a span to keep", err, "[II]", &span->start,
                       &span->size))
            return NULL;
        if (span->start < reached || span->size < 0 ||
            __builtin_add_overflow(span->start, span->size, &reached)) {
            fail(err, "internal", "the spans to keep of the pack %s are out of order", key);
            return NULL;
        }
    }
    chore->key = xstrdup(key);
    chore->trimmed = trimmed;
    return TAKE(chore);
}

/* What is kept stays where it is, so a reader gets the same bytes from the old object and the new. */
static int erase(void *arg, struct error *err)
{
    const struct chore *chore = arg;
    if (!chore->span_count)
        return store_remove(chore->key, err);
    const struct span *last = &chore->keep[chore->span_count - 1];
    size_t size = last->start + last->size, reached = 0;
    AUTO_FREE char *pack = store_read(chore->key, 0, size, err);
    if (!pack)
        return -1;
    for (const struct span *span = chore->keep; span <= last; span++) {
        memset(pack + reached, 0, span->start - reached);
        reached = span->start + span->size;
    }
    return store_write(chore->key, pack, size, err);
}

static void count_off(const struct error *err)
{
    if (err)
        log_error("collect garbage: %s", err->detail);
    if (!--under_way)
        timer_set(timer, 0);
}

static void on_erased(void *arg, const struct error *err)
{
    struct chore *chore = arg;
    if (timer) {
        json_array_append_new(outcomes,
                              json_pack("{s:s,s:I,s:b,s:b}", "key", chore->key, "trimmed", chore->trimmed,
                                        "done", !err, "removed", !chore->span_count));
        count_off(err);
    }
    chore_free(chore);
}

static void on_chores(void *arg, const struct error *failure, const struct result *result)
{
    if (!timer)
        return;
    /* Outcomes are never sent again, even after a failure: by then another server could hold the lease. */
    json_array_clear(outcomes);
    size_t count = under_way = failure ? 0 : json_array_size(result->body);
    if (!count)
        timer_set(timer, 1);
    for (size_t i = 0; i < count; i++) {
        struct error err;
        struct chore *chore = chore_parse(json_array_get(result->body, i), &err);
        if (chore)
            offload_start(OFFLOAD_STORE, DATABASE_LANE_SYSTEM, erase, on_erased, chore);
        else
            count_off(&err);
    }
}

static int measure(void *arg, struct error *err)
{
    store_measure();
    return 0;
}

static void on_measured(void *arg, const struct error *err)
{
    measuring = false;
}

static void ask(void *arg)
{
    if (!measuring && store_free_bytes() >= 0) {
        measuring = true;
        offload_start(OFFLOAD_STORE, DATABASE_LANE_SYSTEM, measure, on_measured, NULL);
    }
    database_call(DATABASE_LANE_SYSTEM, "store_chores", json_pack("{s:O}", "chores", outcomes), NULL, 0,
                  on_chores, NULL);
}

void collector_open(void)
{
    struct error no_store;
    if (store_require(&no_store))
        return;
    outcomes = json_array();
    timer = timer_new(ask, NULL);
    timer_set(timer, 1);
}

void collector_close(void)
{
    timer_free(TAKE(timer));
    json_decref(TAKE(outcomes));
}
