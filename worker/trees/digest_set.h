/* A set of digests, as a sorted array. */
#pragma once

#include "paddock/manifest/manifest.h"

#define AUTO_DIGEST_SET __attribute__((cleanup(digest_set_clear)))

/* A zeroed one is empty. */
struct digest_set {
    struct digest *items;
    size_t count, room;
    size_t sorted; /* the first so many items, which are all that digest_set_has sees */
};

void digest_set_add(struct digest_set *set, const struct digest *digest);
/* Sorts in what was added, and leaves one of each. */
void digest_set_settle(struct digest_set *set);
bool digest_set_has(const struct digest_set *set, const struct digest *digest);
void digest_set_clear(struct digest_set *set);
