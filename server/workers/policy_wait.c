#include "server/workers/policy_wait.h"

#include "paddock/base/loop.h"
#include "server/call/wait.h"

#define PATIENCE_SECONDS 10
#define LOOK_SECONDS 1 /* a sandbox that stops, or a worker that falls silent, wakes nobody */

struct waiter {
    int status;
    json_t *answer;
    json_t *question; /* for api.policy_behind */
    double until;
};

static void look(struct call *call, json_t *news);

static void consider(struct call *call, const struct result *result)
{
    struct waiter *waiter = CALL_CONTEXT(call, struct waiter);
    json_t *since, *behind;
    struct error err;
    if (json_parse(result->more, "the sandboxes that are behind", &err, "{s:o,s:o}", "since", &since,
                   "behind", &behind)) {
        call_fail(call, &err);
    } else if (!json_object_size(behind)) {
        call_reply(call, waiter->status, waiter->answer);
    } else if (loop_now() > waiter->until) {
        call_refuse(call, "worker_unavailable",
                    "The change is stored, but a worker has not confirmed it. That worker applies it when it "
                    "is back, and stops "
                    "using secrets after 30 seconds away.");
    } else {
        json_auto_t *asked = waiter->question;
        waiter->question = json_pack("{s:O,s:O,s:O}", "tenant_id", json_get(asked, "tenant_id"), "since",
                                     since, "behind", behind);
        wait_for(call, LOOK_SECONDS, look);
    }
}

static void on_looked(void *arg, const struct error *err, const struct result *result)
{
    struct call *call = arg;
    if (err)
        call_fail(call, err);
    else
        consider(call, result);
    call_release(call);
}

static void look(struct call *call, json_t *news)
{
    json_t *question = CALL_CONTEXT(call, struct waiter)->question;
    call_hold(call);
    database_call(json_str(question, "tenant_id"), "policy_behind", json_incref(question), NULL, 0, on_looked,
                  call);
}

static void clear(struct call *call)
{
    struct waiter *waiter = CALL_CONTEXT(call, struct waiter);
    json_decref(waiter->answer);
    json_decref(waiter->question);
}

void policy_wait(struct call *call, const struct result *result, json_t *concerned)
{
    *CALL_CONTEXT_NEW(call, struct waiter, clear) = (struct waiter){.status = result->status,
                                                                    .answer = json_incref(result->body),
                                                                    .question = concerned,
                                                                    .until = loop_now() + PATIENCE_SECONDS};
    wait_listen(call, "policy", json_str(concerned, "tenant_id"));
    look(call, NULL);
}
