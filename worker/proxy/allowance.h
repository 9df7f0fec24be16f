/* How often a sandbox may ask a server for an approval: a token bucket. */
#pragma once

#include <stdbool.h>

#define ALLOWANCE_ASKS_AT_ONCE 4
#define ALLOWANCE_ASKING_SECONDS 20 /* to get an answer, including any wait to ask */

/* A zeroed one is a full bucket. */
struct allowance {
    double left, filled_at;
};

bool allowance_take(struct allowance *allowance);
