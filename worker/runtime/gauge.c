#include "worker/runtime/gauge.h"

#include <math.h>

#define MOVE 0.01 /* of its level */
#define STEADY_AFTER_SECONDS 30
#define MOVING_READS_PER_SECOND 1000.0 /* about a twentieth of a core */
#define STEADY_READS_PER_SECOND 200.0
#define LONGEST_SECONDS 5

static bool is_moving(const struct gauge *gauge, double now)
{
    return now < gauge->moved_at + STEADY_AFTER_SECONDS;
}

void gauge_note(struct gauge *gauge, double bytes, double now)
{
    gauge->read_at = now;
    if (fabs(bytes - gauge->level) > gauge->level * MOVE) {
        gauge->level = bytes;
        gauge->moved_at = now;
    }
}

void gauge_count(const struct gauge *gauge, struct gauge_crowd *crowd, double now)
{
    ++*(is_moving(gauge, now) ? &crowd->moving : &crowd->steady);
}

bool gauge_is_due(const struct gauge *gauge, const struct gauge_crowd *crowd, double now)
{
    double moving = (double)crowd->moving / MOVING_READS_PER_SECOND;
    double steady = fmax(moving, (double)crowd->steady / STEADY_READS_PER_SECOND);
    double interval = fmin(is_moving(gauge, now) ? moving : steady, LONGEST_SECONDS);
    return interval <= GAUGE_SECONDS || now - gauge->read_at > interval - GAUGE_SECONDS / 2;
}
