#include "worker/sandbox/deadline.h"

#include "paddock/base/loop.h"

#define NEARLY_DUE_SECONDS 10

static struct deadline *first_within(const struct deadline_clock *clock, double seconds)
{
    struct deadline *deadline;
    TAILQ_FOREACH (deadline, &clock->running, link)
        if (deadline->left <= seconds)
            return deadline;
    return NULL;
}

static void on_tick(void *arg)
{
    struct deadline_clock *clock = arg;
    struct deadline *deadline;
    if (clock->held)
        return;
    double passed = clock->pace(clock->arg, first_within(clock, NEARLY_DUE_SECONDS + 1));
    TAILQ_FOREACH (deadline, &clock->running, link)
        deadline->left -= passed;
    while ((deadline = first_within(clock, 0))) {
        deadline_stop(deadline);
        deadline->fire(deadline->arg);
    }
    if (!TAILQ_EMPTY(&clock->running))
        timer_within(clock->tick, 1);
}

void deadline_clock_open(struct deadline_clock *clock, double (*pace)(void *arg, bool nearly_due), void *arg)
{
    *clock = (struct deadline_clock){.tick = timer_new(on_tick, clock), .pace = pace, .arg = arg};
    TAILQ_INIT(&clock->running);
}

void deadline_clock_close(struct deadline_clock *clock)
{
    timer_free(TAKE(clock->tick));
}

void deadline_clock_hold(struct deadline_clock *clock, bool held)
{
    clock->held = held;
    if (!TAILQ_EMPTY(&clock->running))
        timer_within(clock->tick, 1);
}

void deadline_set(struct deadline *deadline, struct deadline_clock *clock, double seconds,
                  void (*fire)(void *arg), void *arg)
{
    deadline_stop(deadline);
    /* One more, since the first tick may come at once. */
    *deadline = (struct deadline){.clock = clock, .left = seconds + 1, .fire = fire, .arg = arg};
    TAILQ_INSERT_TAIL(&clock->running, deadline, link);
    timer_within(clock->tick, 1);
}

void deadline_stop(struct deadline *deadline)
{
    struct deadline_clock *clock = TAKE(deadline->clock);
    if (clock)
        TAILQ_REMOVE(&clock->running, deadline, link);
}
