/* How often a sandbox may ask a server for an approval: a token bucket. */
#pragma once

#include <stdbool.h>

#define ALLOWANCE_ASKS_AT_ONCE 4
#define ALLOWANCE_ASKING_SECONDS 20 /* for an answer, with the wait for a turn */

/* Zeroed, it is full. */
struct allowance {
    double left, filled_at;
};

bool allowance_take(struct allowance *allowance);
