#include "server/base/fair_queue.h"

#include <stdlib.h>

#define LANE_MAX 10000

struct lane {
    TAILQ_ENTRY(lane) turn;
    TAILQ_HEAD(, fair_queue_item) items;
    size_t waiting, running;
    char *name;
    struct fair_queue *queue;
};

bool fair_queue_add(struct fair_queue *queue, const char *name, struct fair_queue_item *item)
{
    struct lane *lane = map_get(&queue->lanes, name);
    if (!lane) {
        lane = xcalloc(sizeof *lane);
        lane->name = xstrdup(name);
        lane->queue = queue;
        TAILQ_INIT(&lane->items);
        map_put(&queue->lanes, lane->name, lane);
    }
    if (lane->waiting >= LANE_MAX)
        return false;
    /* A lane with nothing waiting or running goes first, so a light user does not wait behind busy ones. */
    if (!lane->waiting && !lane->running)
        TAILQ_INSERT_HEAD(&queue->turns, lane, turn);
    else if (!lane->waiting)
        TAILQ_INSERT_TAIL(&queue->turns, lane, turn);
    lane->waiting++;
    item->lane = lane;
    TAILQ_INSERT_TAIL(&lane->items, item, link);
    return true;
}

struct fair_queue_item *fair_queue_take(struct fair_queue *queue, size_t share)
{
    struct lane *lane;
    TAILQ_FOREACH (lane, &queue->turns, turn)
        if (lane->running < share)
            break;
    if (!lane)
        return NULL;
    struct fair_queue_item *item = TAILQ_FIRST(&lane->items);
    TAILQ_REMOVE(&lane->items, item, link);
    TAILQ_REMOVE(&queue->turns, lane, turn);
    if (--lane->waiting)
        TAILQ_INSERT_TAIL(&queue->turns, lane, turn);
    lane->running++;
    return item;
}

struct fair_queue_item *fair_queue_peek(const struct fair_queue_item *taken)
{
    return TAILQ_FIRST(&taken->lane->items);
}

struct fair_queue_item *fair_queue_take_along(const struct fair_queue_item *taken)
{
    struct lane *lane = taken->lane;
    struct fair_queue_item *item = TAILQ_FIRST(&lane->items);
    TAILQ_REMOVE(&lane->items, item, link);
    if (!--lane->waiting)
        TAILQ_REMOVE(&lane->queue->turns, lane, turn);
    item->lane = NULL;
    return item;
}

void fair_queue_put_back(const struct fair_queue_item *taken, struct fair_queue_item *item)
{
    struct lane *lane = item->lane = taken->lane;
    if (!lane->waiting++)
        TAILQ_INSERT_TAIL(&lane->queue->turns, lane, turn);
    TAILQ_INSERT_HEAD(&lane->items, item, link);
}

void fair_queue_hand_over(struct fair_queue_item *taken, struct fair_queue_item *heir)
{
    heir->lane = TAKE(taken->lane);
}

void fair_queue_done(struct fair_queue_item *item)
{
    struct lane *lane = TAKE(item->lane);
    if (!lane || --lane->running || lane->waiting)
        return;
    map_remove(&lane->queue->lanes, lane->name);
    free(lane->name);
    free(lane);
}

const char *fair_queue_lane(const struct fair_queue_item *item)
{
    return item->lane ? item->lane->name : "";
}
