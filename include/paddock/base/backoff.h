/* How long to wait before another try: about twice as long each time, and never quite the same, so that
 * clients which failed together do not come back together. */
#pragma once

#define BACKOFF_STORE(now) ((struct backoff){.first = 0.2, .longest = 5, .give_up_at = (now) + 20})

/* Times are in seconds. Set the first three members, and zero the rest. */
struct backoff {
    double first, longest; /* the first wait, and the limit on any. Each is cut by up to half, at random */
    double give_up_at;     /* on the caller's clock; INFINITY for never */
    unsigned failures;
};

/* Counts a failure. Gives the time to wait, which is no less than `asked` unless that is above the limit; or
 * -1 to give up. A try can fail by taking long, so the first two are repeated up to 40 s past `give_up_at`.
 */
double backoff_next(struct backoff *backoff, double now, double asked);
