#include "paddock/base/backoff.h"

#include <math.h>
#include <sodium/randombytes.h>

#define SLOW_TRIES 2
#define SLOW_GRACE_SECONDS 40

double backoff_next(struct backoff *backoff, double now, double asked)
{
    double most = fmin(backoff->first * exp2(backoff->failures), backoff->longest);
    double wait = most * (0.5 + 0.5 * randombytes_random() / UINT32_MAX);
    double grace = ++backoff->failures <= SLOW_TRIES ? SLOW_GRACE_SECONDS : 0;
    return now < backoff->give_up_at + grace ? fmax(wait, fmin(asked, backoff->longest)) : -1;
}
