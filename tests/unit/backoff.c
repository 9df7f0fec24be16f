/* The waits between tries at the store. */
#include "paddock/base/backoff.h"
#include "tap.h"

#include <math.h>

int main(void)
{
    struct backoff backoff = BACKOFF_STORE(0);
    double now = 0, wait;
    bool grows = true;
    while ((wait = backoff_next(&backoff, now, 0)) >= 0) {
        double most = fmin(0.1 * exp2(backoff.failures), 5);
        grows &= wait >= most / 2 && wait <= most;
        now += wait;
    }
    ok(grows, "each wait is between half of its limit and all of it, and the limit doubles up to 5 s");
    ok(now >= 20 && backoff.failures <= 13, "20 s take at most 13 tries");

    double first = backoff_next(&BACKOFF_STORE(0), 0, 0);
    ok(first != backoff_next(&BACKOFF_STORE(0), 0, 0) || first != backoff_next(&BACKOFF_STORE(0), 0, 0),
       "clients do not wait alike");
    ok(backoff_next(&BACKOFF_STORE(0), 0, 2) == 2 && backoff_next(&BACKOFF_STORE(0), 0, 3600) == 5,
       "Retry-After is honoured, up to the limit");
    ok(backoff_next(&BACKOFF_STORE(0), 30, 0) > 0 && backoff_next(&BACKOFF_STORE(0), 180, 0) < 0,
       "a first try that timed out is repeated, unless it took minutes");
    return tap_done();
}
