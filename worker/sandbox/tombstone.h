/* Facts that matter for ten minutes, which is longer than any request can be on its way. Declare a set as
 * `static struct tombstones set = {.most = 1000}`. */
#pragma once

#include "paddock/base/map.h"
#include "paddock/base/memory.h"

#include <jansson.h>

struct tombstones {
    size_t most; /* past this, the oldest goes early */
    struct map by_key;
    TAILQ_HEAD(, tombstone) by_age;
};

/* Takes the value, and replaces any earlier one. */
void tombstone_put(struct tombstones *set, const char *key, json_t *value);
json_t *tombstone_get(const struct tombstones *set, const char *key);
void tombstone_clear(struct tombstones *set);
