#include "worker/sandbox/sandbox.h"
#include "worker/sandbox/pool.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "worker/base/settings.h"
#include "worker/control/snapshot_jobs.h"
#include "worker/egress/egress.h"
#include "worker/runtime/record.h"
#include "worker/sandbox/command.h"
#include "worker/sandbox/instance.h"
#include "worker/sandbox/tombstone.h"
#include "worker/uplink/report.h"

#include <string.h>

struct sandbox_list sandboxes = TAILQ_HEAD_INITIALIZER(sandboxes);
static struct map by_scope;
/* {deleted, stopped}: orders that a request which is still on its way must not undo. */
static struct tombstones orders = {.most = 200000};

struct sandbox *sandbox_find(const char *scope_id)
{
    return map_get(&by_scope, scope_id);
}

void sandbox_nudge(struct sandbox *sandbox)
{
    timer_set(sandbox->turn, 0);
}

static void destroy(struct sandbox *sandbox)
{
    TAILQ_REMOVE(&sandboxes, sandbox, link);
    map_remove(&by_scope, sandbox->scope_id);
    instance_release(sandbox);
    egress_free(sandbox->egress);
    timer_free(sandbox->turn);
    timer_free(sandbox->patience);
    json_decref(sandbox->spec);
    json_decref(sandbox->plan);
    free(sandbox);
}

static void take_turn(void *arg)
{
    struct sandbox *sandbox = arg;
    if (sandbox->job || snapshot_jobs_take_turn(sandbox))
        return;
    bool idle = TAILQ_EMPTY(&sandbox->waiters) && !sandbox->command_count && !sandbox->stream_count;
    if (idle && sandbox->state == SANDBOX_STOPPED && !sandbox->unreported_events && !sandbox->erase) {
        destroy(sandbox);
        return;
    }
    if (idle && sandbox->state == SANDBOX_READY && sandbox->stop_when_idle >= sandbox->generation) {
        sandbox->stopped = sandbox->stop_when_idle;
        instance_end(sandbox, "cancelled");
    }
    instance_advance(sandbox);
}

void sandbox_hurry(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_READY && !TAILQ_EMPTY(&sandbox->waiters))
        take_turn(sandbox);
}

static void on_silence(void *arg)
{
    sandbox_fail(arg, "its guest did not call the worker");
}

static struct sandbox *create(const char *scope_id)
{
    struct sandbox *sandbox = xcalloc(sizeof *sandbox);
    *sandbox = (struct sandbox){.egress = egress_new(scope_id),
                                .oom_counter = -1,
                                .stop_when_idle = -1,
                                .stopped = -1,
                                .turn = timer_new(take_turn, sandbox),
                                .patience = timer_new(on_silence, sandbox)};
    snprintf(sandbox->scope_id, sizeof sandbox->scope_id, "%s", scope_id);
    TAILQ_INIT(&sandbox->waiters);
    TAILQ_INIT(&sandbox->commands);
    TAILQ_INIT(&sandbox->streams);
    TAILQ_INSERT_TAIL(&sandboxes, sandbox, link);
    map_put(&by_scope, sandbox->scope_id, sandbox);
    sandbox_nudge(sandbox);
    return sandbox;
}

int sandbox_open(struct error *err)
{
    json_auto_t *scopes = record_list(err);
    for (size_t i = 0; i < json_array_size(scopes); i++)
        instance_adopt(create(json_string_value(json_array_get(scopes, i))));
    return scopes ? 0 : -1;
}

void sandbox_close(void)
{
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link) {
        command_forget_all(sandbox);
        destroy(sandbox);
    }
    tombstone_clear(&orders);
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

static int check_spec(const json_t *spec, struct error *err)
{
    const char *scope_id = json_text(spec, "scope_id");
    const json_t *memories = json_get(spec, "memories");
    if (!id_valid(scope_id) || (memories && !id_valid(json_text(memories, "id"))))
        return fail(err, "invalid_request", "The sandbox's ids are not UUIDs.");
    const json_t *order = tombstone_get(&orders, scope_id);
    if (json_flag(order, "deleted"))
        return fail(err, "conflict", "The scope was deleted.");
    if (json_get(order, "stopped") && json_int(spec, "generation") <= json_int(order, "stopped"))
        return fail(err, "conflict", "The sandbox was stopped meanwhile. Try again.");
    /* The database keeps to the capacity, but may admit a sandbox before the one it evicts has gone. */
    if (!sandbox_find(scope_id) && (long)by_scope.count > 2 * settings.capacity + 64)
        return fail(err, "no_capacity", "The worker is full. Try again later.");
    return 0;
}

struct sandbox *sandbox_new_blank(json_t *kind)
{
    char id[ID_SIZE];
    record_blank_id(id);
    struct sandbox *sandbox = create(id);
    sandbox->spec = json_incref(kind);
    return sandbox;
}

/* A blank from the pool if one fits, else one that will start cold. */
static struct sandbox *create_for(const json_t *spec)
{
    const char *scope_id = json_str(spec, "scope_id");
    struct sandbox *blank = pool_find(spec);
    if (!blank || !instance_hand_over(blank, scope_id, json_int(spec, "generation")))
        return create(scope_id);
    map_remove(&by_scope, blank->scope_id);
    snprintf(blank->scope_id, sizeof blank->scope_id, "%s", scope_id);
    map_put(&by_scope, blank->scope_id, blank);
    egress_free(blank->egress);
    blank->egress = egress_new(scope_id);
    return blank;
}

struct sandbox *sandbox_want(json_t *spec, struct error *err)
{
    if (check_spec(spec, err))
        return NULL;
    AUTO_POLICY struct policy *policy = policy_parse(json_get(spec, "network"), loop_now(), err);
    if (!policy)
        return NULL;
    json_int_t generation = json_int(spec, "generation");
    struct sandbox *sandbox = sandbox_find(json_str(spec, "scope_id"));
    if (!sandbox) {
        sandbox = create_for(spec);
    } else if (generation > sandbox->generation &&
               sandbox->generation <= json_int(spec, "stale_generation")) {
        instance_cancel(sandbox,
                        &(struct error){"conflict", "The sandbox was restarted meanwhile. Try again."});
    } else if (generation <= json_int(sandbox->spec, "stale_generation") &&
               generation < sandbox->generation) {
        fail(err, "conflict", "The sandbox was restarted meanwhile. Try again.");
        return NULL;
    }
    if (generation > sandbox->generation) {
        sandbox->generation = generation;
        if (sandbox->state != SANDBOX_STOPPING)
            instance_note(sandbox, "generation", json_integer(generation));
    }
    /* Requests can overtake each other, and an older one must not bring back skills or variables. */
    if (generation == sandbox->generation && json_int(spec, "as_of") >= json_int(sandbox->spec, "as_of")) {
        json_decref(sandbox->spec);
        sandbox->spec = json_incref(spec);
    }
    egress_set_policy(sandbox->egress, policy);
    return sandbox;
}

struct sandbox *sandbox_borrow(const char *scope_id, struct error *err)
{
    if (!id_valid(scope_id))
        fail(err, "invalid_request", "The scope's id is not a UUID.");
    else if (json_flag(tombstone_get(&orders, scope_id), "deleted"))
        fail(err, "scope_deleted", "The scope was deleted.");
    else
        return sandbox_find(scope_id) ? sandbox_find(scope_id) : create(scope_id);
    return NULL;
}

void sandbox_fail(struct sandbox *sandbox, const char *why)
{
    struct error err;
    if (sandbox->state == SANDBOX_STOPPING || sandbox->state == SANDBOX_STOPPED)
        return;
    log_fields("error", json_pack("{s:s}", "scope_id", sandbox->scope_id), "a sandbox failed: %s", why);
    fail(&err, "worker_unavailable", "The sandbox did not start: %s", why);
    /* One that had worked is replaced for those who wait. One that did not start would fail again. */
    bool replace = sandbox->spec && (sandbox->state == SANDBOX_READY || sandbox->adopted);
    instance_end(sandbox, "lost");
    if (!replace)
        instance_release_waiters(sandbox, &err);
    if (TAILQ_EMPTY(&sandbox->waiters) && sandbox->generation)
        report_item(json_pack("{s:s,s:s,s:I}", "kind", "died", "scope_id", sandbox->scope_id, "generation",
                              sandbox->generation));
}

static void remember(const char *scope_id, const char *name, json_t *value)
{
    json_t *earlier = tombstone_get(&orders, scope_id), *order = earlier ? json_copy(earlier) : json_object();
    json_object_set_new(order, name, value);
    tombstone_put(&orders, scope_id, order);
}

void sandbox_stop(const char *scope_id, json_int_t generation, bool force)
{
    struct sandbox *sandbox = sandbox_find(scope_id);
    if (force && generation >= json_int(tombstone_get(&orders, scope_id), "stopped"))
        remember(scope_id, "stopped", json_integer(generation));
    if (sandbox && force && sandbox->generation <= generation)
        instance_cancel(sandbox,
                        &(struct error){"conflict", "The sandbox was stopped meanwhile. Try again."});

    if (sandbox && sandbox->state == SANDBOX_STOPPING) {
        sandbox->stopped = generation > sandbox->stopped ? generation : sandbox->stopped;
    } else if (sandbox && sandbox->generation <= generation &&
               (sandbox->state != SANDBOX_STOPPED || !TAILQ_EMPTY(&sandbox->waiters))) {
        sandbox->stop_when_idle = generation;
        sandbox_nudge(sandbox);
    } else {
        report_item(
            json_pack("{s:s,s:s,s:I}", "kind", "stopped", "scope_id", scope_id, "generation", generation));
    }
}

static void erase(const char *scope_id, const struct error *why)
{
    struct sandbox *sandbox = sandbox_find(scope_id) ? sandbox_find(scope_id) : create(scope_id);
    sandbox->erase = true;
    instance_cancel(sandbox, why);
    sandbox_nudge(sandbox);
}

void sandbox_delete(const char *scope_id)
{
    remember(scope_id, "deleted", json_true());
    erase(scope_id, &(struct error){"conflict", "The scope was deleted."});
}

void sandbox_discard(const char *scope_id, json_int_t generation)
{
    remember(scope_id, "stopped", json_integer(generation));
    erase(scope_id, &(struct error){"conflict", "The scope has moved to another worker. Try again."});
}

void sandbox_set_policy(json_t *json)
{
    const char *scope_id = json_str(json, "scope_id");
    struct sandbox *sandbox = sandbox_find(scope_id);
    /* Unreported, it is ordered again: a request with an older policy may be on its way. */
    if (!sandbox)
        return;
    struct error err;
    AUTO_POLICY struct policy *policy = policy_parse(json, loop_now(), &err);
    egress_set_policy(sandbox->egress, policy);
    if (policy)
        report_item(json_pack("{s:s,s:s,s:I}", "kind", "network", "scope_id", scope_id, "revision",
                              policy->revision));
    else
        log_error("scope %s: %s", scope_id, err.detail);
}
