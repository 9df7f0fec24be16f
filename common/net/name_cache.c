#include "paddock/net/name_cache.h"

#include "paddock/base/map.h"
#include "paddock/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct entry {
    TAILQ_ENTRY(entry) link;
    char *name;
    double until;
    size_t count;
    struct address addresses[];
};

static struct map by_name;
static TAILQ_HEAD(, entry) by_use = TAILQ_HEAD_INITIALIZER(by_use); /* the last one used is last */

static void drop(struct entry *entry)
{
    if (!entry)
        return;
    map_remove(&by_name, entry->name);
    TAILQ_REMOVE(&by_use, entry, link);
    free(entry->name);
    free(entry);
}

void name_cache_put(const char *name, const struct address *addresses, size_t count, int seconds, double now)
{
    drop(map_get(&by_name, name));
    if (!count || count > NAME_CACHE_ADDRESSES || seconds <= 0)
        return;
    if (by_name.count == NAME_CACHE_NAMES)
        drop(TAILQ_FIRST(&by_use));
    struct entry *entry = xcalloc(sizeof *entry + count * sizeof *addresses);
    *entry = (struct entry){
        .name = xstrdup(name), .until = now + MIN(seconds, NAME_CACHE_SECONDS), .count = count};
    memcpy(entry->addresses, addresses, count * sizeof *addresses);
    map_put(&by_name, entry->name, entry);
    TAILQ_INSERT_TAIL(&by_use, entry, link);
}

struct address *name_cache_get(const char *name, size_t *count, double now)
{
    struct entry *entry = map_get(&by_name, name);
    if (!entry || now >= entry->until)
        return NULL;
    TAILQ_REMOVE(&by_use, entry, link);
    TAILQ_INSERT_TAIL(&by_use, entry, link);
    size_t size = (*count = entry->count) * sizeof *entry->addresses;
    return memcpy(xcalloc(size), entry->addresses, size);
}

void name_cache_clear(void)
{
    TAILQ_FOREACH_SAFE (entry, &by_use, link)
        drop(entry);
}
