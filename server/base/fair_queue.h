/* A fair queue: items wait in named lanes, and the lanes take turns. */
#pragma once

#include "paddock/base/map.h"
#include "paddock/base/memory.h"

#include <stdbool.h>

struct fair_queue {
    struct map lanes;
    TAILQ_HEAD(, lane) turns; /* the lanes in which something waits */
};

#define FAIR_QUEUE_INITIALIZER(queue)                                                                        \
    {                                                                                                        \
        .turns = TAILQ_HEAD_INITIALIZER((queue).turns)                                                       \
    }

struct fair_queue_item {
    TAILQ_ENTRY(fair_queue_item) link;
    struct lane *lane;
};

/* False if the lane is full. */
bool fair_queue_add(struct fair_queue *queue, const char *name, struct fair_queue_item *item);
/* The next item from a lane that has fewer than `share` items under way, or NULL. The item counts as under
 * way until fair_queue_done. */
struct fair_queue_item *fair_queue_take(struct fair_queue *queue, size_t share);
/* The item that is next in the lane of `taken`, or NULL. */
struct fair_queue_item *fair_queue_peek(const struct fair_queue_item *taken);
/* Takes that next item for a batch with `taken`. It uses no turn of its own and does not count as under way.
 * It is then in no lane. */
struct fair_queue_item *fair_queue_take_along(const struct fair_queue_item *taken);
/* Puts `item`, which is in no lane, first in the lane of `taken`. */
void fair_queue_put_back(const struct fair_queue_item *taken, struct fair_queue_item *item);
/* `heir`, which is in no lane, counts as under way in place of `taken`. */
void fair_queue_hand_over(struct fair_queue_item *taken, struct fair_queue_item *heir);
void fair_queue_done(struct fair_queue_item *item);
/* The name of the item's lane, or "" if it is in none. */
const char *fair_queue_lane(const struct fair_queue_item *item);
