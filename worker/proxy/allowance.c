#include "worker/proxy/allowance.h"

#include "paddock/base/loop.h"

#include <math.h>

#define ASKS_PER_SECOND 10
#define ASK_BURST 200

bool allowance_take(struct allowance *allowance)
{
    double now = loop_now();
    double earned = allowance->filled_at > 0 ? (now - allowance->filled_at) * ASKS_PER_SECOND : ASK_BURST;
    allowance->left = fmin(ASK_BURST, allowance->left + earned);
    allowance->filled_at = now;
    if (allowance->left < 1)
        return false;
    allowance->left--;
    return true;
}
