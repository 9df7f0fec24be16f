/* What counts as work, from made-up samples. */
/* Links: worker/runtime/activity.c worker/runtime/cgroup.c */
#include "worker/runtime/activity.h"
#include "tests/unit/tap.h"

static struct activity watched;

static void start(void)
{
    watched = (struct activity){0};
    activity_start(&watched, (struct activity_sample){.at = 1000, .cpu_seconds = 7, .sectors = 90});
}

/* Says whether it was at work at any of these samples, one a second. */
static bool pass(int seconds, double cpu_each, long long sectors_each)
{
    bool worked = false;
    while (seconds--) {
        const struct activity_sample *last = &watched.last;
        activity_add(&watched, (struct activity_sample){.at = last->at + 1,
                                                        .cpu_seconds = last->cpu_seconds + cpu_each,
                                                        .sectors = last->sectors + sectors_each});
        worked |= activity_is_work(&watched);
    }
    return worked;
}

int main(void)
{
    start();
    ok(!pass(1, 0, 0) && !activity_is_quiet(&watched), "one second is too little to tell");
    ok(!pass(1, 0, 0) && activity_is_quiet(&watched), "what never runs is soon known to be quiet");
    ok(!pass(30, 0, 800), "and the writing out of a call's files is not its work");

    start();
    ok(!pass(5, 0.03, 0) && !activity_is_quiet(&watched), "what ticks may have written something");
    ok(!pass(600, 0.03, 0) && activity_is_quiet(&watched), "ticking is not work");
    ok(!pass(1, 0.15, 0) && !pass(10, 0.03, 0) && activity_is_quiet(&watched), "nor is a short burst");
    ok(pass(4, 0.1, 0), "a tenth of a processor is");
    ok(pass(3600, 4, 0) && pass(4, 0, 0) && activity_is_quiet(&watched), "long work ends as soon as short");

    start();
    bool ever_quiet = false;
    for (int second = 1; second < 60; second++) {
        pass(1, 0.001, second % 6 ? 0 : 24);
        ever_quiet |= activity_is_quiet(&watched);
    }
    ok(!ever_quiet && activity_is_work(&watched), "small writes are work between the journal's commits too");
    ok(pass(9, 0.001, 0) && activity_is_quiet(&watched), "until they end");

    start();
    activity_add(&watched, (struct activity_sample){.at = 1001, .cpu_seconds = -1, .sectors = 90});
    ok(activity_is_work(&watched), "CPU time that cannot be read is taken for work");
    return tap_done();
}
