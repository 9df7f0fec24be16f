/* Pointers by string key. A zeroed map is empty. Keys are not copied: each lives in its value. */
#pragma once

#include <stddef.h>

struct map {
    void *root;
    size_t count;
};

void *map_get(const struct map *map, const char *key);
/* The key must not be in the map yet. */
void map_put(struct map *map, const char *key, void *value);
void map_remove(struct map *map, const char *key);
