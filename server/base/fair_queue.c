#include "server/base/fair_queue.h"

#include "paddock/base/map.h"

#include <stdlib.h>

#define LANE_MAX 10000

struct lane {
    TAILQ_ENTRY(lane) turn;
    TAILQ_HEAD(, fair_queue_item) items;
    size_t waiting, running;
    char *name;
};

static struct map lanes;
static TAILQ_HEAD(, lane) turns = TAILQ_HEAD_INITIALIZER(turns); /* the lanes in which something waits */

bool fair_queue_add(const char *name, struct fair_queue_item *item)
{
    struct lane *lane = map_get(&lanes, name);
    if (!lane) {
        lane = xcalloc(sizeof *lane);
        lane->name = xstrdup(name);
        TAILQ_INIT(&lane->items);
        map_put(&lanes, lane->name, lane);
    }
    if (lane->waiting == LANE_MAX)
        return false;
    /* A lane with nothing waiting or running goes first, so a light user does not wait behind busy ones. */
    if (!lane->waiting && !lane->running)
        TAILQ_INSERT_HEAD(&turns, lane, turn);
    else if (!lane->waiting)
        TAILQ_INSERT_TAIL(&turns, lane, turn);
    lane->waiting++;
    item->lane = lane;
    TAILQ_INSERT_TAIL(&lane->items, item, link);
    return true;
}

struct fair_queue_item *fair_queue_take(size_t share)
{
    struct lane *lane;
    TAILQ_FOREACH (lane, &turns, turn)
        if (lane->running < share)
            break;
    if (!lane)
        return NULL;
    struct fair_queue_item *item = TAILQ_FIRST(&lane->items);
    TAILQ_REMOVE(&lane->items, item, link);
    TAILQ_REMOVE(&turns, lane, turn);
    if (--lane->waiting)
        TAILQ_INSERT_TAIL(&turns, lane, turn);
    lane->running++;
    return item;
}

void fair_queue_done(struct fair_queue_item *item)
{
    struct lane *lane = TAKE(item->lane);
    if (!lane || --lane->running || lane->waiting)
        return;
    map_remove(&lanes, lane->name);
    free(lane->name);
    free(lane);
}
