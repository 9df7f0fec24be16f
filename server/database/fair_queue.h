/* A fair queue: items wait in named lanes, and the lanes take turns. */
#pragma once

#include "paddock/base/memory.h"

#include <stdbool.h>

struct lane_item {
    TAILQ_ENTRY(lane_item) link;
    struct lane *lane;
};

/* False if the lane is full. */
bool lanes_add(const char *name, struct lane_item *item);
/* The next item whose lane has fewer than `share` under way, or NULL. It counts as under way until
 * lanes_done. */
struct lane_item *lanes_take(size_t share);
void lanes_done(struct lane_item *item);
