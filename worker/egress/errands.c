#include "worker/egress/errands.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/egress/child.h"
#include "worker/uplink/report.h"
#include "worker/uplink/servers.h"

#define REPORT_MAX (512 * KIB)
#define QUEUED_MAX (1024 * MIB) /* well above what the proxy's own limits let it queue */
#define ASKS_MAX 16384
#define ASK_MAX (64 * KIB)
#define ASK_SECONDS 5       /* for each server */
#define LINGER_SECONDS 0.02 /* so that many rows share one commit */

struct errand {
    TAILQ_ENTRY(errand) link;
    unsigned generation;
    json_int_t call;
    size_t weight;
    char scope_id[ID_SIZE];
    void (*on_policy)(const char *scope_id, struct policy *policy);
};

static TAILQ_HEAD(, errand) errands = TAILQ_HEAD_INITIALIZER(errands);
static size_t queued, asks;

static struct errand *begin(json_int_t call, const char *scope_id, size_t weight)
{
    struct errand *errand = xcalloc(sizeof *errand);
    *errand = (struct errand){.generation = child_generation(), .call = call, .weight = weight};
    snprintf(errand->scope_id, sizeof errand->scope_id, "%s", scope_id);
    TAILQ_INSERT_TAIL(&errands, errand, link);
    queued += weight;
    return errand;
}

/* Takes `reply`. */
static void finish(struct errand *errand, json_t *reply)
{
    json_auto_t *head = must(reply);
    json_object_update_new(head, json_pack("{s:s,s:I}", "op", "reply", "call", errand->call));
    if (errand->generation == child_generation())
        child_send(TAKE(head), NULL, 0);
    queued -= errand->weight;
    TAILQ_REMOVE(&errands, errand, link);
    free(errand);
}

static void on_durable(void *arg, const json_t *item)
{
    finish(arg, json_object());
}

int errands_report(const struct frame *frame, struct error *err)
{
    json_int_t call;
    json_t *item;
    int may_linger, journaled;
    if (json_parse(frame->head, "its report", err, "{s:I,s:o,s:b,s:b}", "call", &call, "item", &item,
                   "may_linger", &may_linger, "journaled", &journaled))
        return -1;
    size_t weight = json_weight(item) + frame->size;
    bool is_its_own = json_is(item, "kind", "egress") || json_is(item, "kind", "requests") ||
                      json_is(item, "kind", "holds");
    if (!is_its_own || !id_valid(json_text(item, "scope_id")) || json_get(item, "offset") ||
        weight > REPORT_MAX || queued > QUEUED_MAX)
        return fail(err, "invalid_request", "it sent a report that it may not");
    report_add(&(struct report){.item = json_incref(item),
                                .data = frame->data,
                                .size = frame->size,
                                .linger = may_linger ? LINGER_SECONDS : 0,
                                .journaled = journaled,
                                .on_durable = on_durable,
                                .arg = begin(call, json_str(item, "scope_id"), weight)});
    return 0;
}

static void on_answer(void *arg, const struct http_reply *reply)
{
    struct errand *errand = arg;
    struct error err;
    const json_t *answer = reply->body;
    asks--;
    AUTO_POLICY struct policy *policy =
        answer ? policy_parse(json_get(answer, "network"), loop_now(), &err) : NULL;
    if (answer && !policy)
        log_error("ask for scope %s: %s", errand->scope_id, err.detail);
    if (answer)
        errand->on_policy(errand->scope_id, policy);
    finish(errand, policy ? json_pack("{s:s,s:s,s:s,s:I}", "outcome", json_str(answer, "outcome"), "reason",
                                      json_str(answer, "reason"), "approval_id",
                                      json_str(answer, "approval_id"), "revision", policy->revision)
                          : json_object());
}

int errands_ask(const json_t *question, const char *tenant_id,
                void (*on_policy)(const char *scope_id, struct policy *policy), struct error *err)
{
    const char *scope_id, *host, *command_id = NULL, *method = NULL, *path = NULL, *secrets = NULL,
                                 *approval_id = NULL;
    json_int_t call;
    int port, interactive;
    if (json_parse(question, "its ask", err, "{s:I,s:s,s:s,s:i,s:b,s?s,s?s,s?s,s?s,s?s}", "call", &call,
                   "scope_id", &scope_id, "host", &host, "port", &port, "interactive", &interactive,
                   "command_id", &command_id, "method", &method, "path", &path, "secrets", &secrets,
                   "approval_id", &approval_id))
        return -1;
    if (!id_valid(scope_id) || json_weight(question) > ASK_MAX)
        return fail(err, "invalid_request", "it sent an ask that it may not");
    struct errand *errand = begin(call, scope_id, 0);
    if (asks == ASKS_MAX || !on_policy) {
        finish(errand, json_object());
        return 0;
    }
    json_auto_t *head = must(json_pack("{s:s*,s:s,s:s,s:i,s:b,s:s*,s:s*,s:s*,s:s*,s:s*}", "tenant_id",
                                       tenant_id, "scope_id", scope_id, "host", host, "port", port,
                                       "interactive", interactive, "command_id", command_id, "method", method,
                                       "path", path, "secrets", secrets, "approval_id", approval_id));
    errand->on_policy = on_policy;
    asks++;
    servers_post("/internal/ask", head, ASK_SECONDS, on_answer, errand);
    return 0;
}

void errands_close(void)
{
    TAILQ_FOREACH_SAFE (errand, &errands, link)
        finish(errand, json_object());
}
