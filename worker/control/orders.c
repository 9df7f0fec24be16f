#include "worker/control/orders.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/egress/egress.h"
#include "worker/sandbox/instance.h"
#include "worker/sandbox/pool.h"
#include "worker/sandbox/tombstone.h"
#include "worker/uplink/report.h"

#include <string.h>

/* The scopes that were deleted or stopped, so that a request which was already on its way cannot start them
 * again. `stopped` holds the generation that was stopped. */
static struct tombstones deleted = {.most = 200000}, stopped = {.most = 200000};

static const struct error was_deleted = {"conflict", "The scope was deleted."};
static const struct error was_stopped = {"conflict", "The sandbox was stopped meanwhile. Try again."};
static const struct error was_restarted = {"conflict", "The sandbox was restarted meanwhile. Try again."};

static bool is_stopped(const char *scope_id, json_int_t generation)
{
    const json_t *last = tombstone_get(&stopped, scope_id);
    return last && generation <= json_integer_value(last);
}

/* The database enforces the worker's capacity, but it may admit a sandbox before the ones that it stopped to
 * make room have gone. If those pile up, only the tenant that causes it is refused. */
static bool has_too_many(const char *tenant_id)
{
    const struct sandbox *sandbox;
    long most = 2 * settings.capacity + 64, own = 0;
    if ((long)sandbox_count() <= most)
        return false;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        own += !strcmp(sandbox_tenant(sandbox), tenant_id);
    return own > most;
}

/* The reason, or NULL. `sandbox` is NULL if the scope has none here. */
static const struct error *refusal(const struct description *wanted, const struct sandbox *sandbox)
{
    static const struct error full = {"no_capacity", "The worker is full. Try again later."};
    if (tombstone_get(&deleted, wanted->scope_id))
        return &was_deleted;
    if (is_stopped(wanted->scope_id, wanted->generation))
        return &was_stopped;
    if (!sandbox)
        return has_too_many(wanted->tenant_id) ? &full : NULL;
    /* With no description, there would be nothing to start the newer generation from. */
    bool superseded = wanted->generation < sandbox->generation &&
                      (!sandbox->description || wanted->generation <= sandbox->description->stale_generation);
    return superseded ? &was_restarted : NULL;
}

static bool is_newest(const struct description *wanted, const struct sandbox *sandbox)
{
    return wanted->generation > sandbox->generation ||
           (wanted->generation == sandbox->generation &&
            (!sandbox->description || wanted->as_of >= sandbox->description->as_of));
}

/* Whether the running container was made with other settings than those wanted. Generations alone do not show
 * this, because the database orders no stop for a container that it believes has ended. A container whose
 * record has no kind is kept until a newer generation is wanted. */
static bool is_of_another_kind(const struct description *wanted, const struct sandbox *sandbox)
{
    const struct record *record = sandbox->record;
    return record && (*record->kind ? strcmp(record->kind, wanted->kind) != 0
                                    : wanted->generation > sandbox->generation);
}

struct sandbox *orders_want(struct description *wanted, struct error *err)
{
    struct sandbox *sandbox = sandbox_find(wanted->scope_id);
    const struct error *why = refusal(wanted, sandbox);
    if (why) {
        *err = *why;
        return NULL;
    }
    if (sandbox && wanted->generation > sandbox->generation &&
        sandbox->generation <= wanted->stale_generation)
        instance_cancel(sandbox, &was_restarted);
    if (!sandbox && !(sandbox = pool_take(wanted)))
        sandbox = sandbox_new(wanted->scope_id);
    /* An older request must not bring back skills or variables. */
    if (is_newest(wanted, sandbox)) {
        if (is_of_another_kind(wanted, sandbox))
            instance_end(sandbox, "cancelled");
        if (wanted->generation > sandbox->generation)
            instance_set_generation(sandbox, wanted->generation);
        description_hold(wanted);
        description_release(sandbox->description);
        sandbox->description = wanted;
    }
    egress_set_policy(sandbox->egress, wanted->network);
    return sandbox;
}

struct sandbox *orders_want_described(json_t *source, struct error *err)
{
    AUTO_DESCRIPTION struct description *description = description_parse(source, err);
    return description ? orders_want(description, err) : NULL;
}

static struct sandbox *find_or_make(const char *scope_id)
{
    struct sandbox *sandbox = sandbox_find(scope_id);
    return sandbox ? sandbox : sandbox_new(scope_id);
}

struct sandbox *orders_borrow(const char *scope_id, struct error *err)
{
    if (!id_valid(scope_id))
        fail(err, "invalid_request", "The scope's id is not a UUID.");
    else if (tombstone_get(&deleted, scope_id))
        fail(err, "scope_deleted", "The scope was deleted.");
    else
        return find_or_make(scope_id);
    return NULL;
}

void orders_stop(const char *scope_id, json_int_t generation, bool force)
{
    struct sandbox *sandbox = sandbox_find(scope_id);
    if (force && !is_stopped(scope_id, generation + 1))
        tombstone_put(&stopped, scope_id, json_integer(generation));
    if (sandbox && force && sandbox->generation <= generation)
        instance_cancel(sandbox, &was_stopped);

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

void orders_delete(const char *scope_id)
{
    tombstone_put(&deleted, scope_id, json_true());
    instance_erase(find_or_make(scope_id), &was_deleted);
}

int orders_set_policy(const json_t *source, struct error *err)
{
    AUTO_POLICY struct policy *policy = policy_parse(source, loop_now(), err);
    struct sandbox *sandbox = sandbox_find(policy ? policy->scope_id : json_str(source, "scope_id"));
    if (sandbox)
        egress_set_policy(sandbox->egress, policy);
    /* If the scope has no sandbox here, the revision is not reported, so the database sends the policy again.
     * That matters because a request with an older policy may be on its way. */
    if (sandbox && policy)
        egress_report_revision(sandbox->egress, policy->revision);
    return policy ? 0 : -1;
}

void orders_close(void)
{
    tombstone_clear(&deleted);
    tombstone_clear(&stopped);
}
