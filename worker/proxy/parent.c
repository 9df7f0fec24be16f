#include "worker/proxy/parent.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/map.h"
#include "paddock/base/memory.h"
#include "worker/proxy/refusal.h"

struct parent_call {
    char key[24];
    json_t *item;
    void (*on_durable)(void *arg, const json_t *item);
    void (*on_answer)(void *arg, const struct parent_answer *answer);
    void (*on_vouched)(void *arg, const char *command_id, bool interactive);
    void *arg;
};

static struct conduit *conduit;
static struct map calls_by_key;
static json_int_t last_number;

/* Registers a call, and leaves its number in `last_number`. */
static struct parent_call *begin(struct parent_call fields)
{
    struct parent_call *call = xcalloc(sizeof *call);
    *call = fields;
    snprintf(call->key, sizeof call->key, "%lld", ++last_number);
    map_put(&calls_by_key, call->key, call);
    return call;
}

static void forget(struct parent_call *call)
{
    map_remove(&calls_by_key, call->key);
    json_decref(call->item);
    free(call);
}

void parent_report(const struct report *report)
{
    begin((struct parent_call){.item = report->item, .on_durable = report->on_durable, .arg = report->arg});
    conduit_send_within(conduit, report->linger,
                        json_pack("{s:s,s:I,s:O,s:b,s:b}", "op", "report", "call", last_number, "item",
                                  report->item, "may_linger", report->linger > 0, "journaled",
                                  report->journaled),
                        report->data, report->size);
}

void parent_ask(json_t *question, void (*done)(void *arg, const struct parent_answer *answer), void *arg)
{
    begin((struct parent_call){.on_answer = done, .arg = arg});
    json_object_update_new(question, json_pack("{s:s,s:I}", "op", "ask", "call", last_number));
    conduit_send(conduit, question, NULL, 0);
}

struct parent_call *parent_vouch(const char *scope_id, const char *claimed_id,
                                 void (*done)(void *arg, const char *command_id, bool interactive), void *arg)
{
    struct parent_call *call = begin((struct parent_call){.on_vouched = done, .arg = arg});
    conduit_send(conduit,
                 json_pack("{s:s,s:I,s:s,s:s*}", "op", "vouch", "call", last_number, "scope_id", scope_id,
                           "command_id", claimed_id),
                 NULL, 0);
    return call;
}

void parent_cancel(struct parent_call *vouch)
{
    if (vouch)
        vouch->on_vouched = NULL;
}

/* A refusal must reach the worker before the client has it, since its command may then end at once. */
void parent_tell(const struct egress_notice *notice)
{
    conduit_send(conduit,
                 json_pack("{s:s,s:s,s:s,s:s,s:i,s:s*,s:s*,s:s*,s:s*}", "op", "notice", "scope_id",
                           notice->scope_id, "command_id", notice->command_id, "host", notice->host, "port",
                           notice->port, "reason", notice->reason, "approval_id", notice->approval_id,
                           "method", notice->method, "path", notice->path),
                 NULL, 0);
    if (notice->reason)
        conduit_flush(conduit);
}

static struct parent_answer read_answer(const json_t *reply)
{
    const char *approval_id = json_text(reply, "approval_id");
    struct parent_answer answer = {.reason = refusal_reason(json_str(reply, "reason")),
                                   .approval_id = id_valid(approval_id) ? approval_id : NULL,
                                   .revision = json_int(reply, "revision")};
    answer.outcome = json_is(reply, "outcome", "allowed")                         ? ANSWER_ALLOWED
                     : json_is(reply, "outcome", "pending") && answer.approval_id ? ANSWER_PENDING
                     : json_is(reply, "outcome", "once")                          ? ANSWER_ONCE
                     : json_is(reply, "outcome", "denied")                        ? ANSWER_DENIED
                                                                                  : ANSWER_NONE;
    return answer;
}

int parent_take_reply(const json_t *reply, struct error *err)
{
    char key[24];
    snprintf(key, sizeof key, "%lld", json_int(reply, "call"));
    struct parent_call *call = map_get(&calls_by_key, key);
    if (!call)
        return fail(err, "internal", "the worker replied to a call that was not made");
    if (call->on_answer) {
        struct parent_answer answer = read_answer(reply);
        call->on_answer(call->arg, &answer);
    } else if (call->on_vouched) {
        call->on_vouched(call->arg, json_text(reply, "command_id"), json_flag(reply, "interactive"));
    } else if (call->on_durable) {
        call->on_durable(call->arg, call->item);
    }
    forget(call);
    return 0;
}

void parent_open(struct conduit *given)
{
    conduit = given;
}
