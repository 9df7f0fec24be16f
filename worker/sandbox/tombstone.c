#include "worker/sandbox/tombstone.h"

#include "paddock/base/loop.h"

#include <string.h>

#define KEEP_SECONDS 600

struct tombstone {
    TAILQ_ENTRY(tombstone) link;
    double expires;
    json_t *value;
    char key[];
};

static void drop(struct tombstones *set, struct tombstone *stone)
{
    TAILQ_REMOVE(&set->by_age, stone, link);
    map_remove(&set->by_key, stone->key);
    json_decref(stone->value);
    free(stone);
}

void tombstone_put(struct tombstones *set, const char *key, json_t *value)
{
    struct tombstone *earlier = map_get(&set->by_key, key), *stone = xcalloc(sizeof *stone + strlen(key) + 1);
    double now = loop_now();
    stone->expires = now + KEEP_SECONDS;
    stone->value = value;
    memcpy(stone->key, key, strlen(key) + 1);
    if (earlier)
        drop(set, earlier);
    if (!set->by_key.count)
        TAILQ_INIT(&set->by_age);
    TAILQ_INSERT_TAIL(&set->by_age, stone, link);
    map_put(&set->by_key, stone->key, stone);
    TAILQ_FOREACH_SAFE (oldest, &set->by_age, link) {
        if (oldest->expires > now && set->by_key.count <= set->most)
            break;
        drop(set, oldest);
    }
}

json_t *tombstone_get(const struct tombstones *set, const char *key)
{
    const struct tombstone *stone = map_get(&set->by_key, key);
    return stone && stone->expires > loop_now() ? stone->value : NULL;
}

void tombstone_clear(struct tombstones *set)
{
    TAILQ_FOREACH_SAFE (stone, &set->by_age, link)
        drop(set, stone);
}
