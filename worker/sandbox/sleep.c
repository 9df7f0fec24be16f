#include "worker/sandbox/sleep.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/container.h"
#include "worker/runtime/freezer.h"
#include "worker/sandbox/room.h"
#include "worker/sandbox/stream.h"
#include "worker/sandbox/usage.h"
#include "worker/uplink/report.h"

#include <math.h>
#include <string.h>

#define FIRST_LOOK_SECONDS 0.25
#define QUIET_LOOK_SECONDS 4
#define RETRY_SECONDS 0.005
#define ROUSED_SECONDS 1
#define STALE_ORDER_SECONDS 10 /* the longest that a sync's answer can be on its way */

static void report(const char *scope_id, const char *state, json_int_t as_of)
{
    report_item(json_pack("{s:s,s:s,s:s,s:o*}", "kind", "processes", "scope_id", scope_id, "state", state,
                          "as_of", as_of < 0 ? NULL : json_integer(as_of)));
}

static void tell(struct sandbox *sandbox, enum processes state)
{
    static const char *const names[] = {[PROCESSES_NONE] = "none",
                                        [PROCESSES_QUIET] = "quiet",
                                        [PROCESSES_WORKING] = "working",
                                        [PROCESSES_ASLEEP] = "asleep"};
    if (sandbox->sleep.told != state)
        report(sandbox->scope_id, names[state], state == PROCESSES_ASLEEP ? sandbox->sleep.as_of : -1);
    sandbox->sleep.told = state;
}

static void look(void *arg);

static void look_in(struct sandbox *sandbox, double seconds)
{
    if (!sandbox->sleep.timer)
        sandbox->sleep.timer = timer_new(look, sandbox);
    timer_set(sandbox->sleep.timer, seconds);
}

static void stop_looking(struct sandbox *sandbox)
{
    channel_drop_call(&sandbox->sleep.question);
    if (sandbox->sleep.timer)
        timer_stop(sandbox->sleep.timer);
}

static void note_bare(struct sandbox *sandbox)
{
    stop_looking(sandbox);
    sandbox->sleep.bare = true;
    sandbox->sleep.activity = (struct activity){0};
    tell(sandbox, PROCESSES_NONE);
}

static void on_answer(void *arg, const struct error *err, json_int_t pid, struct bufferevent *connection)
{
    if (err)
        return;
    note_bare(arg);
    sandbox_nudge(arg);
}

/* False while the guest's answer is awaited, where the host cannot see for itself. */
static bool find_bare(struct sandbox *sandbox)
{
    struct sleep *sleep = &sandbox->sleep;
    if (!sandbox_has_processes(sandbox)) {
        note_bare(sandbox);
    } else if (container_hides_processes(sandbox->record) && !sleep->question.channel) {
        json_auto_t *question = json_pack("{s:s}", "op", "alone");
        sleep->question = (struct channel_call){.on_answer = on_answer, .arg = sandbox};
        channel_call(sandbox->channel, &sleep->question, question, NULL, 0);
    }
    return sleep->bare;
}

static void measure(struct sandbox *sandbox)
{
    struct sleep *sleep = &sandbox->sleep;
    struct activity_sample sample = activity_read(sandbox->record);
    /* What a job reads and writes does not make a quiet sandbox count as working. It does count for one that
     * was working, whose own writes the job has flushed. */
    bool had_job = sandbox->job || sleep->jobs_seen != sandbox->jobs_done;
    if (had_job && !activity_is_work(&sleep->activity)) {
        sleep->activity.last.sectors = sample.sectors;
        sample.disk_is_busy = false;
    }
    sleep->jobs_seen = sandbox->jobs_done;
    activity_add(&sleep->activity, sample);
}

static void examine(struct sandbox *sandbox)
{
    const struct activity *activity = &sandbox->sleep.activity;
    if (find_bare(sandbox)) {
        sandbox_nudge(sandbox);
        return;
    }
    measure(sandbox);
    tell(sandbox, activity_is_work(activity) ? PROCESSES_WORKING : PROCESSES_QUIET);
    /* On a whole second, so that many sandboxes wake the worker once. */
    double now = loop_now();
    look_in(sandbox, round(now + (activity_is_quiet(activity) ? QUIET_LOOK_SECONDS : 1)) - now);
}

static void set_asleep(struct sandbox *sandbox, bool asleep)
{
    sandbox->asleep = asleep;
    usage_note_sleep(sandbox);
    deadline_clock_hold(&sandbox->clock, asleep);
    sandbox_nudge(sandbox);
}

/* Freezing takes a moment, and longer if a process is waiting for its disk. */
static void confirm_frozen(struct sandbox *sandbox)
{
    if (cgroup_is_frozen(sandbox->record->pid)) {
        set_asleep(sandbox, true);
        tell(sandbox, PROCESSES_ASLEEP);
    } else {
        look_in(sandbox, fmin(1, RETRY_SECONDS + loop_now() - sandbox->sleep.frozen_at));
    }
}

static void look(void *arg)
{
    struct sandbox *sandbox = arg;
    if (sandbox->sleep.frozen)
        confirm_frozen(sandbox);
    else
        examine(sandbox);
}

void sleep_tend(struct sandbox *sandbox)
{
    struct sleep *sleep = &sandbox->sleep;
    if (sleep->watched || sleep->frozen || sandbox_in_use(sandbox) || record_is_blank(sandbox->scope_id))
        return;
    sleep->watched = true;
    if (find_bare(sandbox))
        return;
    sleep->jobs_seen = sandbox->jobs_done;
    activity_start(&sleep->activity, activity_read(sandbox->record));
    look_in(sandbox, FIRST_LOOK_SECONDS);
}

static bool thaw(struct sandbox *sandbox)
{
    room_wake(sandbox); /* a sleeper's disk is offered no room */
    if (!freezer_wake(sandbox->record)) {
        timer_set(sandbox->turn, RETRY_SECONDS);
        return false;
    }
    sandbox->sleep.frozen = false;
    sandbox->sleep.activity = (struct activity){0};
    set_asleep(sandbox, false);
    tell(sandbox, PROCESSES_QUIET);
    return true;
}

bool sleep_wake(struct sandbox *sandbox)
{
    struct sleep *sleep = &sandbox->sleep;
    if (sleep->frozen && !thaw(sandbox))
        return false;
    /* Calls may follow one another too closely for any look between them. */
    if (sleep->watched && !sleep->bare) {
        measure(sandbox);
        if (activity_is_work(&sleep->activity))
            tell(sandbox, PROCESSES_WORKING);
    }
    stop_looking(sandbox);
    sleep->watched = sleep->bare = false;
    sleep->served_at = loop_now();
    return true;
}

static void on_roused(void *arg, const struct error *err)
{
    ((struct sandbox *)arg)->sleep.roused_at = loop_now();
}

void sleep_rouse(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    sandbox->sleep.roused_at = loop_now();
    if (sandbox->sleep.frozen && !sandbox->sleep.alarm.sandbox)
        sandbox_wait(sandbox, &sandbox->sleep.alarm, on_roused, sandbox);
}

static void fall_asleep(struct sandbox *sandbox, json_int_t as_of)
{
    struct sleep *sleep = &sandbox->sleep;
    struct error err;
    int result = freezer_sleep(sandbox->record, &err);
    if (result < 0)
        sandbox_fail(sandbox, err.detail);
    if (result <= 0)
        return;
    stream_end_all(sandbox);
    stop_looking(sandbox);
    sleep->frozen = true;
    sleep->watched = false;
    sleep->frozen_at = loop_now();
    sleep->as_of = as_of;
    confirm_frozen(sandbox);
}

/* Whether an order that reaches it now is best left for the next sync to repeat. */
static bool is_occupied(const struct sandbox *sandbox, json_int_t as_of)
{
    const struct sleep *sleep = &sandbox->sleep;
    bool overtaken = sandbox->description && sandbox->description->as_of > as_of &&
                     loop_now() < sleep->served_at + STALE_ORDER_SECONDS;
    return overtaken || sandbox->state != SANDBOX_READY || sandbox->job || !TAILQ_EMPTY(&sandbox->claims) ||
           !TAILQ_EMPTY(&sandbox->waiters) || sandbox->services.ask ||
           loop_now() < sleep->roused_at + ROUSED_SECONDS;
}

static void obey_sleep(struct sandbox *sandbox, const char *why, json_int_t as_of)
{
    struct sleep *sleep = &sandbox->sleep;
    if (sleep->frozen) {
        sleep->as_of = as_of;
        sleep->told = PROCESSES_UNKNOWN;
        confirm_frozen(sandbox);
        return;
    }
    if (!sleep->watched) {
        if (!strcmp(why, "pause"))
            fall_asleep(sandbox, as_of);
        return;
    }
    examine(sandbox);
    if (sleep->bare)
        report(sandbox->scope_id, "none", as_of);
    /* One that gets little CPU, from its limit or a busy host, still wants more. */
    else if (strcmp(why, "idle") != 0 ||
             (activity_is_quiet(&sleep->activity) && !cgroup_has_runnable(sandbox->record->pid)))
        fall_asleep(sandbox, as_of);
}

int sleep_obey(const json_t *order, struct error *err)
{
    const char *scope_id, *why;
    json_int_t as_of;
    if (json_parse(order, "it", err, "{s:s,s:s,s:I}", "scope_id", &scope_id, "order", &why, "as_of", &as_of))
        return -1;
    struct sandbox *sandbox = sandbox_find(scope_id);
    if (!sandbox || (sandbox->state == SANDBOX_STOPPED && TAILQ_EMPTY(&sandbox->waiters)))
        report(scope_id, "gone", as_of);
    else if (!strcmp(why, "wake") && sandbox->sleep.frozen)
        sleep_rouse(sandbox);
    else if (!strcmp(why, "wake"))
        report(scope_id, "awake", as_of);
    else if (!is_occupied(sandbox, as_of))
        obey_sleep(sandbox, why, as_of);
    return 0;
}

void sleep_adopt(struct sandbox *sandbox)
{
    struct sleep *sleep = &sandbox->sleep;
    sleep->told = PROCESSES_UNKNOWN;
    sleep->frozen = freezer_adopt(sandbox->record);
    if (!sleep->frozen)
        return;
    sleep->frozen_at = loop_now();
    sleep->as_of = -1;
    confirm_frozen(sandbox);
}

void sleep_end(struct sandbox *sandbox, bool died)
{
    const struct sleep *sleep = &sandbox->sleep;
    /* Of a container that has not worked for this worker, only the database may know what it had. */
    bool known = sandbox->state == SANDBOX_READY;
    if (known && !sleep->bare && (died || sandbox_has_processes(sandbox)) &&
        !record_is_blank(sandbox->scope_id))
        report(sandbox->scope_id, "lost", -1);
    else if (sleep->told != PROCESSES_NONE)
        report(sandbox->scope_id, known ? "none" : "gone", -1);
    sleep_release(sandbox);
    sandbox->sleep.bare = true;
}

void sleep_release(struct sandbox *sandbox)
{
    stop_looking(sandbox);
    sandbox_unwait(&sandbox->sleep.alarm);
    timer_free(sandbox->sleep.timer);
    sandbox->sleep = (struct sleep){0};
    sandbox->asleep = false;
    deadline_clock_hold(&sandbox->clock, false);
}
