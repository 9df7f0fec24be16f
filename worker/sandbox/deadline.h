/* Deadlines for a guest. They count ticks of a second, and not the time of day, so a worker or a host that
 * was paused does not blame the guest for it. */
#pragma once

#include "paddock/base/memory.h"

#include <stdbool.h>

/* The deadlines of one sandbox. It ticks only while it has any. */
struct deadline_clock {
    TAILQ_HEAD(, deadline) running;
    struct timer *tick;
    bool held;
    /* How much of the last second counts, from 0 to 1. `nearly_due` says that a deadline is close. */
    double (*pace)(void *arg, bool nearly_due);
    void *arg;
};

/* A zeroed one is stopped. */
struct deadline {
    TAILQ_ENTRY(deadline) link;
    struct deadline_clock *clock; /* NULL unless it runs */
    double left;                  /* seconds; its owner may lower it */
    void (*fire)(void *arg);
    void *arg;
};

void deadline_clock_open(struct deadline_clock *clock, double (*pace)(void *arg, bool nearly_due), void *arg);
/* Its deadlines must have been stopped, and it must not be called from one of them. */
void deadline_clock_close(struct deadline_clock *clock);
/* While it is held, no time passes, and it does not tick. */
void deadline_clock_hold(struct deadline_clock *clock, bool held);

/* Starts it, or starts it afresh. It fires once, up to a second late. */
void deadline_set(struct deadline *deadline, struct deadline_clock *clock, double seconds,
                  void (*fire)(void *arg), void *arg);
void deadline_stop(struct deadline *deadline);
