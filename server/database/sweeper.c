#include "server/database/sweeper.h"

#include "paddock/base/loop.h"
#include "server/database/database.h"

#include <time.h>

#define SETTLE_SECONDS 60
#define GAP_SECONDS 15

static struct sweeper_retention keep;
static struct timer *timer;
static double sound_since;

static void on_swept(void *arg, const struct error *err, const struct result *result)
{
    if (err)
        sound_since = loop_now();
    timer_set(timer, 1);
}

/* While this server or its host was paused, no worker could be heard. Only the time of day shows a host's
 * sleep. */
static void notice_pause(void)
{
    static time_t last;
    time_t now = time(NULL);
    if (now > last + GAP_SECONDS)
        sound_since = loop_now();
    last = now;
}

static void sweep(void *arg)
{
    notice_pause();
    database_call(DATABASE_LANE_SYSTEM, "sweep",
                  json_pack("{s:b,s:{s:I,s:I,s:I,s:I}}", "settled", loop_now() - sound_since > SETTLE_SECONDS,
                            "keep", "output", (json_int_t)keep.output, "events", (json_int_t)keep.events,
                            "idempotency", (json_int_t)keep.idempotency, "egress", (json_int_t)keep.egress),
                  NULL, 0, on_swept, NULL);
}

void sweeper_open(const struct sweeper_retention *retention)
{
    keep = *retention;
    sound_since = loop_now();
    timer = timer_new(sweep, NULL);
    timer_set(timer, 1);
}

void sweeper_close(void)
{
    timer_free(timer);
}
