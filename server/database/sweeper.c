#include "server/database/sweeper.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "server/database/database.h"

#include <time.h>

#define SETTLE_SECONDS 60
#define GAP_SECONDS 15
#define LOG_SECONDS 60 /* an item that fails does so in every sweep */

static struct sweeper_retention keep;
static struct timer *timer, *packs_timer;
static double sound_since;

static void log_failure(const struct result *result, double *quiet_until)
{
    const char *failure = json_text(result->more, "failure");
    if (failure && loop_now() >= *quiet_until) {
        log_error("the sweep passed over an item that failed, and will try it again: %s", failure);
        *quiet_until = loop_now() + LOG_SECONDS;
    }
}

static void on_swept(void *arg, const struct error *err, const struct result *result)
{
    static double quiet_until;
    if (err)
        sound_since = loop_now();
    log_failure(result, &quiet_until);
    timer_set(timer, 1);
}

static void on_packs_swept(void *arg, const struct error *err, const struct result *result)
{
    static double quiet_until;
    log_failure(result, &quiet_until);
    timer_set(packs_timer, 1);
}

static void sweep_packs(void *arg)
{
    database_call(DATABASE_LANE_PACKS, "sweep_packs", json_object(), NULL, 0, on_packs_swept, NULL);
}

/* If this server or its host was paused, no worker could report to it, so workers' silence proves nothing for
 * a while. The wall clock is used because the monotonic one stops while a host sleeps. */
static void notice_pause(void)
{
    static time_t last;
    time_t now = time(NULL);
    if (now > last + GAP_SECONDS)
        sound_since = loop_now();
    last = now;
}

static json_t *seconds_or_null(long seconds)
{
    return seconds ? json_integer(seconds) : json_null();
}

static void sweep(void *arg)
{
    notice_pause();
    json_t *kept = json_pack("{s:I,s:I,s:I,s:I,s:o,s:o}", "output", (json_int_t)keep.output, "events",
                             (json_int_t)keep.events, "idempotency", (json_int_t)keep.idempotency, "egress",
                             (json_int_t)keep.egress, "commands", seconds_or_null(keep.commands), "audit",
                             seconds_or_null(keep.audit));
    database_call(DATABASE_LANE_SYSTEM, "sweep",
                  json_pack("{s:b,s:o}", "settled", loop_now() - sound_since > SETTLE_SECONDS, "keep", kept),
                  NULL, 0, on_swept, NULL);
}

void sweeper_open(const struct sweeper_retention *retention)
{
    keep = *retention;
    sound_since = loop_now();
    timer = timer_new(sweep, NULL);
    timer_set(timer, 1);
    packs_timer = timer_new(sweep_packs, NULL);
    timer_set(packs_timer, 1);
}

void sweeper_close(void)
{
    timer_free(timer);
    timer_free(packs_timer);
}
