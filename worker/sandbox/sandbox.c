#include "worker/sandbox/sandbox.h"

#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "worker/egress/egress.h"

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

static void on_no_hello(void *arg)
{
    sandbox_fail(arg, "its guest did not call the worker");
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
    *sandbox = (struct sandbox){.oom_counter = -1,
                                .stop_when_idle = -1,
                                .stopped = -1,
                                .turn = timer_new(take_turn, sandbox),
                                .hello_deadline = timer_new(on_no_hello, sandbox)};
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
    timer_free(sandbox->turn);
    timer_free(sandbox->hello_deadline);
    description_release(sandbox->description);
    free(sandbox);
}

void sandbox_set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    static const bool allowed[4][4] = {
        [SANDBOX_STOPPED] = {[SANDBOX_STARTING] = true, [SANDBOX_STOPPING] = true},
        [SANDBOX_STARTING] = {[SANDBOX_READY] = true, [SANDBOX_STOPPING] = true},
        [SANDBOX_READY] = {[SANDBOX_STOPPING] = true},
        [SANDBOX_STOPPING] = {[SANDBOX_STOPPED] = true},
    };
    if (!allowed[sandbox->state][state])
        abort();
    sandbox->state = state;
    timer_stop(sandbox->hello_deadline);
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
    sandbox->job = NULL;
    sandbox_nudge(sandbox);
    sandbox->job_spec.on_done(sandbox->job_spec.arg, result, err);
}

void sandbox_start_job(struct sandbox *sandbox, const struct job_spec *spec)
{
    if (sandbox->job)
        abort();
    sandbox->job_spec = *spec;
    sandbox->job = job_start(&(struct job_spec){.queue = spec->queue,
                                                .tenant_id = spec->tenant_id,
                                                .run = run_job,
                                                .on_progress = on_job_progress,
                                                .on_done = on_job_done,
                                                .arg = sandbox});
}

void sandbox_wait(struct sandbox *sandbox, struct waiter *waiter,
                  void (*on_ready)(void *arg, const struct error *err), void *arg)
{
    *waiter = (struct waiter){.sandbox = sandbox, .on_ready = on_ready, .arg = arg};
    TAILQ_INSERT_TAIL(&sandbox->waiters, waiter, link);
    sandbox_nudge(sandbox);
}

void sandbox_unwait(struct waiter *waiter)
{
    struct sandbox *sandbox = TAKE(waiter->sandbox);
    if (!sandbox)
        return;
    TAILQ_REMOVE(&sandbox->waiters, waiter, link);
    sandbox_nudge(sandbox);
}

void sandbox_release_waiters(struct sandbox *sandbox, const struct error *err)
{
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&sandbox->waiters));) {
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
