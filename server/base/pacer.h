/* Limits how many steps one tenant takes in a turn of the event loop. However many of its connections are
 * ready, the turn stays short, and other tenants are served in between. If nobody else needs the server, the
 * tenant still gets all of its time. */
#pragma once

#include "paddock/base/memory.h"

#include <stdbool.h>

#define PACER_STEPS 32

struct pacer;

/* A zeroed one is not waiting. */
struct pacer_waiter {
    TAILQ_ENTRY(pacer_waiter) link;
    struct pacer *pacer; /* NULL unless it waits */
    void (*on_turn)(void *arg);
    void *arg;
};

struct pacer *pacer_new(void);
/* Nobody may be waiting. */
void pacer_free(struct pacer *pacer);

/* Whether the step may be taken now. If not, `on_turn` is called when it may, in the order of asking. */
bool pacer_step(struct pacer *pacer, struct pacer_waiter *waiter, void (*on_turn)(void *arg), void *arg);
void pacer_cancel(struct pacer_waiter *waiter);
