#include "worker/sandbox/services.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "worker/sandbox/command.h"
#include "worker/uplink/servers.h"

#define ASK_SECONDS 10
#define HOLD_SECONDS 10

struct services_ask {
    struct sandbox *sandbox; /* NULL once the container that asked has ended */
};

static int start_runs(struct sandbox *sandbox, const json_t *answer, struct error *err)
{
    size_t i;
    json_t *run;
    AUTO_DESCRIPTION struct description *description = description_parse(json_get(answer, "sandbox"), err);
    if (!description)
        return -1;
    json_array_foreach (json_get(answer, "runs"), i, run)
        if (command_start_service(sandbox, description, run, err))
            return -1;
    return 0;
}

static void log_failure(const struct sandbox *sandbox, const struct error *err)
{
    log_fields("error", json_pack("{s:s}", "scope_id", sandbox->scope_id), "start services: %s", err->detail);
}

/* It only makes the sandbox get ready for work; services_hold has started the runs by now. */
static void on_served(void *arg, const struct error *err)
{
    struct sandbox *sandbox = arg;
    json_decref(TAKE(sandbox->services.answer));
}

/* Nothing is tried again here. A service stays due, and a run that was recorded but never started is given up
 * like any command, which makes its service due again. */
static void on_answer(void *arg, const struct http_reply *reply)
{
    AUTO_FREE struct services_ask *ask = arg;
    struct sandbox *sandbox = ask->sandbox;
    if (!sandbox)
        return;
    sandbox->services.ask = NULL;
    sandbox_nudge(sandbox);
    if (!reply->body) {
        log_failure(sandbox, &reply->error);
    } else if (json_array_size(json_get(reply->body, "runs"))) {
        sandbox->services.answer = json_incref(reply->body);
        sandbox_unwait(&sandbox->services.waiter);
        sandbox_wait(sandbox, &sandbox->services.waiter, on_served, sandbox);
    }
}

static void ask_if_due(struct sandbox *sandbox, bool fresh)
{
    if (!sandbox->services.due || sandbox->services.ask || sandbox->services.answer)
        return;
    sandbox->services.due = false;
    sandbox->services.ask = xcalloc(sizeof *sandbox->services.ask);
    sandbox->services.ask->sandbox = sandbox;
    json_auto_t *head = json_pack("{s:s,s:s,s:b}", "scope_id", sandbox->scope_id, "tenant_id",
                                  sandbox_tenant(sandbox), "fresh", fresh);
    servers_post("/internal/services", head, ASK_SECONDS, on_answer, sandbox->services.ask);
}

static void on_held_long(void *arg)
{
    sandbox_nudge(arg);
}

bool services_hold(struct sandbox *sandbox)
{
    const struct description *description = sandbox->description;
    json_auto_t *answer = TAKE(sandbox->services.answer);
    struct error err;
    if (answer && start_runs(sandbox, answer, &err))
        log_failure(sandbox, &err);
    if (!description || !description->scope_id) /* a blank has no scope yet */
        return false;
    bool fresh = !sandbox->services.begun && !sandbox->adopted;
    sandbox->services.begun = true;
    if (fresh && description->has_services) {
        sandbox->services.due = true;
        deadline_set(&sandbox->services.hold, &sandbox->clock, HOLD_SECONDS, on_held_long, sandbox);
    }
    ask_if_due(sandbox, fresh);
    if (sandbox->services.hold.clock && !sandbox->services.ask && !command_awaits_port(sandbox))
        deadline_stop(&sandbox->services.hold);
    return sandbox->services.hold.clock;
}

void services_note_due(struct sandbox *sandbox)
{
    sandbox->services.due = true;
    if (sandbox->state == SANDBOX_READY && !sandbox->sleep.frozen &&
        (sandbox->services.begun || sandbox->adopted))
        ask_if_due(sandbox, false);
}

void services_forget(struct sandbox *sandbox)
{
    if (sandbox->services.ask)
        TAKE(sandbox->services.ask)->sandbox = NULL;
    deadline_stop(&sandbox->services.hold);
    sandbox->services.begun = false;
    sandbox_unwait(&sandbox->services.waiter);
    json_decref(TAKE(sandbox->services.answer));
}
