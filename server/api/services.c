#include "server/api/services.h"

#include "paddock/base/loop.h"
#include "paddock/base/variables.h"
#include "server/api/commands/display.h"
#include "server/api/commands/record.h"
#include "server/api/commands/shell.h"
#include "server/call/wait.h"
#include "server/workers/admission_query.h"
#include "server/workers/policy_secrets.h"
#include "server/workers/worker_call.h"

#include <math.h>
#include <string.h>

#define PATIENCE_SECONDS 15 /* for a run to be recorded, or to end */
#define LOOK_SECONDS 15     /* a waiting call is authorized again this often */

struct watch {
    bool until_ready; /* or only until it has a run */
    bool listening;
    double until;
    char command_id[ID_SIZE]; /* of a deleted one */
};

static struct watch *watch_new(struct call *call, double seconds)
{
    struct watch *watch = CALL_CONTEXT_NEW(call, struct watch, NULL);
    watch->until = loop_now() + seconds;
    return watch;
}

static void look(struct call *call, json_t *news);

static void on_service(struct call *call, const struct result *result)
{
    struct watch *watch = CALL_CONTEXT(call, struct watch);
    const char *scope_id, *state;
    json_t *command_id;
    struct error err;
    if (json_parse(result->body, "a service's record", &err, "{s:s,s:s,s:o}", "scope_id", &scope_id, "state",
                   &state, "command_id", &command_id)) {
        call_fail(call, &err);
        return;
    }
    bool pending = watch->until_ready ? !strcmp(state, "starting") || !strcmp(state, "restarting")
                                      : json_is_null(command_id) && strcmp(state, "stopped") != 0;
    double left = watch->until - loop_now();
    if (!pending || left <= 0) {
        call_reply(call, 200, result->body);
    } else if (watch->listening) {
        wait_for(call, fmin(left, LOOK_SECONDS), look);
    } else {
        watch->listening = true;
        wait_listen(call, "scope", scope_id);
        look(call, NULL);
    }
}

static void look(struct call *call, json_t *news)
{
    call_query_as(call, "service_get",
                  json_pack("{s:O,s:O}", "scope", json_get(call->params, "scope"), "name",
                            json_get(call->params, "name")),
                  on_service);
}

void services_get(struct call *call)
{
    watch_new(call, wait_left(call, 0))->until_ready = true;
    call_query(call, on_service);
}

static void on_put(struct call *call, const struct result *result)
{
    watch_new(call, PATIENCE_SECONDS);
    look(call, NULL);
}

static void on_started(struct call *call, const struct http_reply *reply)
{
    if (reply->body)
        on_put(call, NULL);
    else
        call_fail(call, &reply->error);
}

static void on_admitted(struct call *call, const struct admission *admission, const struct result *result)
{
    worker_call(call, &admission->worker, "/start",
                json_pack("{s:O,s:b}", "sandbox", admission->sandbox, "services", true), NULL, 0, on_started);
}

void services_put(struct call *call)
{
    static const struct admission_steps steps = {.on_admitted = on_admitted, .on_replayed = on_put};
    if (json_string_length(json_get(call->body, "command")) > SHELL_TEXT_MAX) {
        call_refuse(call, "too_large",
                    "\"command\" is longer than 131,071 bytes. Put a long script in a file.");
        return;
    }
    variables_seal(call->tenant_id, json_get(call->body, "env"));
    json_object_set_new(call->body, "shown", display_command(json_get(call->body, "command"), NULL));
    admission_query(call, call->body, &steps);
}

static void look_for_end(struct call *call, json_t *news);

static void on_last_run(struct call *call, const struct result *result)
{
    const struct watch *watch = CALL_CONTEXT(call, struct watch);
    struct record record;
    struct error err;
    if (record_parse(result->body, &record, &err))
        call_fail(call, &err);
    else if (record.running && loop_now() < watch->until)
        wait_for(call, watch->until - loop_now(), look_for_end);
    else
        call_reply(call, 204, NULL);
}

static void look_for_end(struct call *call, json_t *news)
{
    call_query_as(call, "command_get",
                  json_pack("{s:s,s:b}", "id", CALL_CONTEXT(call, struct watch)->command_id, "waiting", true),
                  on_last_run);
}

/* The answer waits until the service's command has ended, so that its port is free again. */
static void on_deleted(struct call *call, const struct result *result)
{
    const char *command_id = json_text(result->more, "command_id");
    if (!command_id) {
        call_reply(call, 204, NULL);
        return;
    }
    snprintf(watch_new(call, PATIENCE_SECONDS)->command_id, ID_SIZE, "%s", command_id);
    wait_listen(call, "command", command_id);
    look_for_end(call, NULL);
}

void services_delete(struct call *call)
{
    call_query(call, on_deleted);
}

static int open_runs(json_t *answer, struct error *err)
{
    const char *tenant_id;
    json_t *env, *run;
    size_t i;
    if (json_parse(answer, "the services' runs", err, "{s:{s:s,s:o}}", "sandbox", "tenant_id", &tenant_id,
                   "env", &env) ||
        variables_open(tenant_id, env, err))
        return -1;
    policy_secrets_open_member(json_get(answer, "sandbox"));
    json_array_foreach (json_get(answer, "runs"), i, run) {
        if (variables_open(tenant_id, json_get(run, "env"), err))
            return -1;
        json_object_update_new(run, shell_describe(run));
    }
    return 0;
}

void services_answer_worker(struct call *call, const struct result *result)
{
    struct error err;
    if (json_array_size(json_get(result->body, "runs")) && open_runs(result->body, &err))
        call_fail(call, &err);
    else
        call_reply_result(call, result);
}
