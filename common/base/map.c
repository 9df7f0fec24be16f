#include "paddock/base/map.h"

#include "paddock/base/memory.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct pair {
    const char *key;
    void *value;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct pair *)a)->key, ((const struct pair *)b)->key);
}

static struct pair *find(const struct map *map, const char *key)
{
    struct pair **node = tfind(&(struct pair){.key = key}, &map->root, compare);
    return node ? *node : NULL;
}

void *map_get(const struct map *map, const char *key)
{
    const struct pair *entry = find(map, key);
    return entry ? entry->value : NULL;
}

void map_put(struct map *map, const char *key, void *value)
{
    struct pair *entry = xcalloc(sizeof *entry);
    *entry = (struct pair){key, value};
    must(tsearch(entry, &map->root, compare));
    map->count++;
}

void map_remove(struct map *map, const char *key)
{
    AUTO_FREE struct pair *entry = find(map, key);
    if (entry) {
        tdelete(entry, &map->root, compare);
        map->count--;
    }
}
