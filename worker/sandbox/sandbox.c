#include "worker/sandbox/sandbox.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "worker/egress/egress.h"
#include "worker/runtime/container.h"
#include "worker/sandbox/channel.h"

#include <string.h>

#define TENANT_BACKLOG_MAX (256 * MIB) /* of requests that its guests have not taken */
#define SMALL_REQUEST (4 * KIB)        /* one of these is never refused; their number has limits of its own */
#define STARVED_PACE (1.0 / 30)        /* a hostile guest can look starved too, so its clock must not stop */

struct sandbox_list sandboxes = TAILQ_HEAD_INITIALIZER(sandboxes);
static struct map by_scope;
static struct sandbox_events events;

void sandbox_register(const struct sandbox_events *given)
{
    events = *given;
}

struct sandbox *sandbox_find(const char *scope_id)
{
    return map_get(&by_scope, scope_id);
}

size_t sandbox_count(void)
{
    return by_scope.count;
}

void sandbox_nudge(struct sandbox *sandbox)
{
    timer_set(sandbox->turn, 0);
}

static void take_turn(void *arg)
{
    struct sandbox *sandbox = arg;
    if (!sandbox->job)
        events.on_turn(sandbox);
}

void sandbox_hurry(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_READY && !TAILQ_EMPTY(&sandbox->waiters))
        take_turn(sandbox);
}

void sandbox_fail(struct sandbox *sandbox, const char *why)
{
    events.on_failure(sandbox, why);
}

static double pace(void *arg, bool nearly_due)
{
    struct sandbox *sandbox = arg;
    bool held = sandbox->job || sandbox->had_job;
    sandbox->had_job = false;
    if (held || (nearly_due && sandbox->unreported_events))
        return 0;
    return nearly_due && sandbox->record && container_waits_for_host(sandbox->record) ? STARVED_PACE : 1;
}

bool sandbox_in_use(const struct sandbox *sandbox)
{
    return !TAILQ_EMPTY(&sandbox->waiters) || sandbox->stream_count ||
           (sandbox->command_count && !sandbox->sleep.frozen);
}

bool sandbox_has_processes(const struct sandbox *sandbox)
{
    if (!sandbox->record || (sandbox->state == SANDBOX_READY && sandbox->sleep.bare))
        return false;
    pid_t spares[SPARES_MAX];
    size_t count = spares_list(&sandbox->spares, spares);
    /* A service's run counts from when it is sent, though the guest may not have started it yet. */
    return sandbox->service_count || container_has_processes(sandbox->record, spares, count);
}

const char *sandbox_tenant(const struct sandbox *sandbox)
{
    if (sandbox->description && sandbox->description->tenant_id)
        return sandbox->description->tenant_id;
    return sandbox->record ? sandbox->record->tenant_id : "";
}

static void name(struct sandbox *sandbox, const char *scope_id)
{
    snprintf(sandbox->scope_id, sizeof sandbox->scope_id, "%s", scope_id);
    map_put(&by_scope, sandbox->scope_id, sandbox);
    sandbox->egress = egress_new(scope_id);
}

static void unname(struct sandbox *sandbox)
{
    map_remove(&by_scope, sandbox->scope_id);
    egress_free(sandbox->egress);
}

struct sandbox *sandbox_new(const char *scope_id)
{
    struct sandbox *sandbox = xcalloc(sizeof *sandbox);
    *sandbox = (struct sandbox){.stop_when_idle = -1, .stopped = -1, .turn = timer_new(take_turn, sandbox)};
    deadline_clock_open(&sandbox->clock, pace, sandbox);
    name(sandbox, scope_id);
    TAILQ_INIT(&sandbox->waiters);
    TAILQ_INIT(&sandbox->claims);
    TAILQ_INIT(&sandbox->commands);
    TAILQ_INIT(&sandbox->streams);
    TAILQ_INSERT_TAIL(&sandboxes, sandbox, link);
    sandbox_nudge(sandbox);
    return sandbox;
}

void sandbox_rename(struct sandbox *sandbox, const char *scope_id)
{
    unname(sandbox);
    name(sandbox, scope_id);
}

void sandbox_free(struct sandbox *sandbox)
{
    TAILQ_REMOVE(&sandboxes, sandbox, link);
    unname(sandbox);
    spares_dismiss(&sandbox->spares);
    timer_free(sandbox->turn);
    deadline_clock_close(&sandbox->clock);
    description_release(sandbox->description);
    free(sandbox);
}

void sandbox_set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    static const bool allowed[4][4] = {
        [SANDBOX_STOPPED] = {[SANDBOX_STARTING] = true, [SANDBOX_STOPPING] = true},
        [SANDBOX_STARTING] = {[SANDBOX_READY] = true, [SANDBOX_STOPPING] = true},
        /* One that was adopted in its sleep waits for its guest when it wakes. */
        [SANDBOX_READY] = {[SANDBOX_STARTING] = true, [SANDBOX_STOPPING] = true},
        [SANDBOX_STOPPING] = {[SANDBOX_STOPPED] = true},
    };
    if (!allowed[sandbox->state][state])
        abort();
    sandbox->state = state;
    deadline_stop(&sandbox->hello_deadline);
    sandbox_nudge(sandbox);
}

void sandbox_lend(struct sandbox *sandbox, struct job *job)
{
    if (sandbox->job)
        abort();
    sandbox->job = job;
}

void sandbox_take_back(struct sandbox *sandbox)
{
    sandbox->job = NULL;
    sandbox->had_job = true;
    sandbox->jobs_done++;
    sandbox_nudge(sandbox);
}

static int run_job(void *arg, json_t *result, struct error *err)
{
    const struct job_spec *spec = &((struct sandbox *)arg)->job_spec;
    return spec->run(spec->arg, result, err);
}

static void on_job_progress(void *arg, const json_t *progress)
{
    const struct job_spec *spec = &((struct sandbox *)arg)->job_spec;
    if (spec->on_progress)
        spec->on_progress(spec->arg, progress);
}

static void on_job_done(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    sandbox_take_back(sandbox);
    sandbox->job_spec.on_done(sandbox->job_spec.arg, result, err);
}

void sandbox_start_job(struct sandbox *sandbox, const struct job_spec *spec)
{
    sandbox->job_spec = *spec;
    sandbox_lend(sandbox, job_start(&(struct job_spec){.queue = spec->queue,
                                                       .tenant_id = spec->tenant_id ? spec->tenant_id
                                                                                    : sandbox_tenant(sandbox),
                                                       .run = run_job,
                                                       .on_progress = on_job_progress,
                                                       .on_done = on_job_done,
                                                       .arg = sandbox}));
}

int sandbox_check_repeat(const struct sandbox *sandbox, const json_t *request, struct error *err)
{
    if (!sandbox->guest_outdated || !json_flag(json_get(request, "once"), "repeat"))
        return 0;
    return fail(
        err, "outcome_unknown",
        "The first call with this Idempotency-Key may have taken effect, and the sandbox's guest program is "
        "too old to tell. Check, and use a new key if it did not.");
}

void sandbox_wait(struct sandbox *sandbox, struct waiter *waiter,
                  void (*on_ready)(void *arg, const struct error *err), void *arg)
{
    *waiter = (struct waiter){.sandbox = sandbox, .on_ready = on_ready, .arg = arg};
    TAILQ_INSERT_TAIL(&sandbox->waiters, waiter, link);
    sandbox_nudge(sandbox);
}

static size_t backlog_of(const char *tenant_id)
{
    size_t bytes = 0;
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link) {
        size_t own = sandbox->waiting_bytes + channel_unsent(sandbox->channel);
        if (own && !strcmp(sandbox_tenant(sandbox), tenant_id))
            bytes += own;
    }
    return bytes;
}

int sandbox_wait_with(struct sandbox *sandbox, struct waiter *waiter, size_t size,
                      void (*on_ready)(void *arg, const struct error *err), void *arg, struct error *err)
{
    if (size > SMALL_REQUEST && backlog_of(sandbox_tenant(sandbox)) + size > TENANT_BACKLOG_MAX)
        return fail(err, "rate_limited",
                    "%zu MiB of this tenant's input is waiting for its sandboxes. Try again shortly.",
                    TENANT_BACKLOG_MAX / MIB);
    sandbox_wait(sandbox, waiter, on_ready, arg);
    waiter->size = size;
    sandbox->waiting_bytes += size;
    return 0;
}

void sandbox_unwait(struct waiter *waiter)
{
    struct sandbox *sandbox = TAKE(waiter->sandbox);
    if (!sandbox)
        return;
    TAILQ_REMOVE(&sandbox->waiters, waiter, link);
    sandbox->waiting_bytes -= waiter->size;
    sandbox_nudge(sandbox);
}

void sandbox_release_waiters(struct sandbox *sandbox, const struct error *err)
{
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&sandbox->waiters));) {
        if (!err && channel_is_behind(sandbox->channel))
            return;
        sandbox_unwait(waiter);
        waiter->on_ready(waiter->arg, err);
    }
}

void sandbox_claim(struct sandbox *sandbox, struct claim *claim)
{
    claim->sandbox = sandbox;
    TAILQ_INSERT_TAIL(&sandbox->claims, claim, link);
    sandbox_nudge(sandbox);
}

void sandbox_unclaim(struct claim *claim)
{
    struct sandbox *sandbox = TAKE(claim->sandbox);
    if (!sandbox)
        return;
    TAILQ_REMOVE(&sandbox->claims, claim, link);
    sandbox_nudge(sandbox);
}
