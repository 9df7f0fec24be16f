#include "worker/trees/digest_set.h"

#include <stdlib.h>
#include <string.h>

static int by_bytes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

void digest_set_add(struct digest_set *set, const struct digest *digest)
{
    if (set->count == set->room) {
        set->room = set->room * 2 + 64;
        set->items = must(reallocarray(set->items, set->room, sizeof *digest));
    }
    set->items[set->count++] = *digest;
}

void digest_set_settle(struct digest_set *set)
{
    if (set->sorted == set->count)
        return;
    qsort(set->items, set->count, sizeof *set->items, by_bytes);
    set->sorted = 1;
    for (size_t i = 1; i < set->count; i++)
        if (!digest_equal(&set->items[set->sorted - 1], &set->items[i]))
            set->items[set->sorted++] = set->items[i];
    set->count = set->sorted;
}

bool digest_set_has(const struct digest_set *set, const struct digest *digest)
{
    return set->sorted && bsearch(digest, set->items, set->sorted, sizeof *digest, by_bytes);
}

void digest_set_clear(struct digest_set *set)
{
    free(set->items);
    *set = (struct digest_set){0};
}
