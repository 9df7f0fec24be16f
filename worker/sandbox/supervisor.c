#include "worker/sandbox/supervisor.h"

#include "worker/sandbox/command.h"
#include "worker/sandbox/custody.h"
#include "worker/sandbox/instance.h"

static void destroy(struct sandbox *sandbox)
{
    instance_release(sandbox);
    custody_leave(sandbox);
    sandbox_free(sandbox);
}

static void give_turn(struct sandbox *sandbox, struct claim *claim)
{
    struct error err;
    enum custody_verdict verdict = custody_for_claim(sandbox, claim, &err);
    if (verdict == CUSTODY_OUTDATED)
        instance_end(sandbox, "lost");
    else if (verdict != CUSTODY_WAIT)
        claim->on_turn(claim->arg, verdict == CUSTODY_FAILED ? &err : NULL);
}

static void stop_for_claim(struct sandbox *sandbox, struct claim *claim)
{
    if (sandbox->state == SANDBOX_STOPPED)
        give_turn(sandbox, claim);
    else if (sandbox->state == SANDBOX_STOPPING)
        instance_advance(sandbox);
    else if (sandbox->command_count)
        claim->on_turn(claim->arg,
                       &(struct error){"conflict", "A command started meanwhile. Wait, or cancel it."});
    else
        instance_end(sandbox, "cancelled");
}

static void serve_claim(struct sandbox *sandbox, struct claim *claim)
{
    if (sandbox->erase) {
        claim->on_turn(claim->arg, &(struct error){"scope_deleted", "The scope was deleted meanwhile."});
    } else if (claim->needs_stop) {
        stop_for_claim(sandbox, claim);
    } else {
        instance_advance(sandbox); /* those who wait go first, or a run of snapshots would starve them */
        if (!sandbox->job && (sandbox->state == SANDBOX_READY || sandbox->state == SANDBOX_STOPPED))
            give_turn(sandbox, claim);
    }
}

static void on_turn(struct sandbox *sandbox)
{
    if (!TAILQ_EMPTY(&sandbox->claims)) {
        serve_claim(sandbox, TAILQ_FIRST(&sandbox->claims));
        return;
    }
    bool idle = !sandbox_in_use(sandbox);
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

int supervisor_open(struct error *err)
{
    sandbox_register(&(struct sandbox_events){.on_turn = on_turn, .on_failure = instance_fail});
    json_auto_t *scopes = record_list(err);
    for (size_t i = 0; i < json_array_size(scopes); i++)
        instance_adopt(sandbox_new(json_string_value(json_array_get(scopes, i))));
    return scopes ? 0 : -1;
}

void supervisor_close(void)
{
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link) {
        command_forget_all(sandbox);
        destroy(sandbox);
    }
}
