#include "server/base/pacer.h"

#include "paddock/base/loop.h"

#include <stdlib.h>

#define NEXT_TURN 1e-9 /* a delay of 0 would run in this one */

/* The count is not reset at each turn of the loop, so a timer is needed only once in PACER_STEPS steps. */
struct pacer {
    int steps;
    TAILQ_HEAD(, pacer_waiter) waiting;
    struct timer *refill;
};

static void count_step(struct pacer *pacer)
{
    if (++pacer->steps == PACER_STEPS)
        timer_set(pacer->refill, NEXT_TURN);
}

static void refill(void *arg)
{
    struct pacer *pacer = arg;
    struct pacer_waiter *waiter;
    pacer->steps = 0;
    while (pacer->steps < PACER_STEPS && (waiter = TAILQ_FIRST(&pacer->waiting))) {
        pacer_cancel(waiter);
        count_step(pacer);
        waiter->on_turn(waiter->arg);
    }
}

struct pacer *pacer_new(void)
{
    struct pacer *pacer = xcalloc(sizeof *pacer);
    TAILQ_INIT(&pacer->waiting);
    pacer->refill = timer_new(refill, pacer);
    return pacer;
}

void pacer_free(struct pacer *pacer)
{
    if (pacer)
        timer_free(pacer->refill);
    free(pacer);
}

bool pacer_step(struct pacer *pacer, struct pacer_waiter *waiter, void (*on_turn)(void *arg), void *arg)
{
    pacer_cancel(waiter);
    if (pacer->steps < PACER_STEPS && TAILQ_EMPTY(&pacer->waiting)) {
        count_step(pacer);
        return true;
    }
    *waiter = (struct pacer_waiter){.pacer = pacer, .on_turn = on_turn, .arg = arg};
    TAILQ_INSERT_TAIL(&pacer->waiting, waiter, link);
    return false;
}

void pacer_cancel(struct pacer_waiter *waiter)
{
    struct pacer *pacer = TAKE(waiter->pacer);
    if (pacer)
        TAILQ_REMOVE(&pacer->waiting, waiter, link);
}
