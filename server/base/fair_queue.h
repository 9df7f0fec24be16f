/* A fair queue: items wait in named lanes, and the lanes take turns. */
#pragma once

#include "paddock/base/memory.h"

#include <stdbool.h>

struct fair_queue_item {
    TAILQ_ENTRY(fair_queue_item) link;
    struct lane *lane;
};

/* False if the lane is full. */
bool fair_queue_add(const char *name, struct fair_queue_item *item);
/* The next item whose lane has fewer than `share` under way, or NULL. It counts as under way until
 * fair_queue_done. */
struct fair_queue_item *fair_queue_take(size_t share);
void fair_queue_done(struct fair_queue_item *item);
