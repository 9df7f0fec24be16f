/* A connection is let through only by the policy. A server's answer to an ask allows nothing by itself: it
 * brings the newest policy, which is then applied. */
#include "worker/proxy/enforcer.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/proxy/allowance.h"
#include "worker/proxy/exchange.h"
#include "worker/proxy/gate.h"
#include "worker/proxy/holds.h"
#include "worker/proxy/parent.h"
#include "worker/proxy/refusal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct enforcer {
    struct connection_set *connections;
    struct policy *policy; /* the newest that came, or NULL */
    bool policy_is_void;   /* a malformed policy came later, so nothing is allowed */
    bool trusts_grants;
    struct timer *expiry; /* of the next grant */
    LIST_HEAD(, ask) asks;
    struct allowance allowance;
    struct gate *gate;
};

/* A call to a server that is under way. Two commands that want the same host ask separately, so that the
 * approval shows in the stream of each. */
struct ask {
    LIST_ENTRY(ask) link;
    struct enforcer *enforcer; /* NULL once the sandbox has gone */
    char command_id[ID_SIZE], host[HOST_SIZE];
    int port;
    bool interactive;
};

static void ask_next(struct enforcer *enforcer);
static void review_all(struct enforcer *enforcer);

static bool serves(const struct ask *ask, const struct connection *connection)
{
    return ask->port == connection->head.port && ask->interactive == connection->interactive &&
           strcmp(ask->host, connection->head.host) == 0 &&
           strcmp(ask->command_id, connection->command_id) == 0;
}

static void hold(const struct enforcer *enforcer, struct connection *connection, json_int_t revision)
{
    connection->held_at_revision = revision;
    connection->waits_until = loop_now() + enforcer->policy->hold_seconds;
    holds_changed(connection->set->holds);
    connection_wait(connection, CONNECTION_HELD, enforcer->policy->hold_seconds);
}

static void take_answer(const struct enforcer *enforcer, struct connection *connection,
                        const struct parent_answer *answer)
{
    if (answer->approval_id)
        memcpy(connection->approval_id, answer->approval_id, ID_SIZE);
    if (answer->outcome == ANSWER_PENDING && enforcer->policy)
        hold(enforcer, connection, answer->revision);
    else if (answer->outcome == ANSWER_DENIED)
        connection_refuse(connection, answer->reason);
    else
        connection_refuse(connection,
                          answer->outcome && enforcer->trusts_grants ? "not_allowed" : "server_unreachable");
}

static void on_answer(void *arg, const struct parent_answer *answer)
{
    AUTO_FREE struct ask *ask = arg;
    struct enforcer *enforcer = ask->enforcer;
    if (!enforcer)
        return;
    LIST_REMOVE(ask, link);
    /* The server assumes that a connection which asked is now held. It may have gone, so say what is held. */
    if (answer->outcome == ANSWER_NONE || answer->outcome == ANSWER_PENDING)
        holds_changed(enforcer->connections->holds);
    TAILQ_FOREACH_SAFE (connection, &enforcer->connections->list, link)
        if (connection->state == CONNECTION_ASKING && serves(ask, connection))
            take_answer(enforcer, connection, answer);
    /* The person may have decided already, and that policy may have arrived before this answer. */
    review_all(enforcer);
    ask_next(enforcer);
}

static void send_ask(struct enforcer *enforcer, const struct connection *connection)
{
    struct ask *ask = xcalloc(sizeof *ask);
    *ask = (struct ask){
        .enforcer = enforcer, .port = connection->head.port, .interactive = connection->interactive};
    memcpy(ask->command_id, connection->command_id, ID_SIZE);
    memcpy(ask->host, connection->head.host, HOST_SIZE);
    LIST_INSERT_HEAD(&enforcer->asks, ask, link);
    parent_ask(must(json_pack("{ss ss* ss si sb}", "scope_id", connection->set->scope_id, "command_id",
                              *ask->command_id ? ask->command_id : NULL, "host", ask->host, "port", ask->port,
                              "interactive", ask->interactive)),
               on_answer, ask);
}

/* Sends an ask for each waiting connection that has none, as far as the limits go. */
static void ask_next(struct enforcer *enforcer)
{
    TAILQ_FOREACH_SAFE (connection, &enforcer->connections->list, link) {
        if (connection->state != CONNECTION_ASKING)
            continue;
        size_t under_way = 0;
        bool served = false;
        struct ask *ask;
        LIST_FOREACH (ask, &enforcer->asks, link) {
            under_way++;
            served |= serves(ask, connection);
        }
        if (under_way >= ALLOWANCE_ASKS_AT_ONCE)
            return;
        if (served)
            continue;
        if (allowance_take(&enforcer->allowance))
            send_ask(enforcer, connection);
        else
            connection_refuse(connection, "too_many_approvals");
    }
}

/* Another connection that is waiting for the very approval that this one needs. */
static const struct connection *held_twin(const struct connection *connection)
{
    const struct connection *other;
    TAILQ_FOREACH (other, &connection->set->list, link)
        if (other->state == CONNECTION_HELD && other->head.port == connection->head.port &&
            other->interactive == connection->interactive &&
            strcmp(other->head.host, connection->head.host) == 0 &&
            strcmp(other->command_id, connection->command_id) == 0)
            return other;
    return NULL;
}

/* A pin that was made through the API takes precedence over the worker's own. */
static const struct endpoint *find_pin(const struct policy *policy, const char *host)
{
    const struct endpoint *pin = policy_find_pin(policy, host);
    return pin ? pin : address_guard_find_pin(host, policy->tenant, policy->tenant_id);
}

/* A `deny` rule covers the port that was asked for, and the port to which a pin would send the connection. */
static struct verdict judge(const struct enforcer *enforcer, const struct connection *connection)
{
    const struct policy *policy = enforcer->policy_is_void ? NULL : enforcer->policy;
    const char *host = connection->head.host;
    struct verdict verdict =
        policy_judge(policy, host, connection->head.port, loop_now(), enforcer->trusts_grants);
    bool may_use_pin = verdict.may_use_pin || verdict.kind == VERDICT_ASK;
    const struct endpoint *pin = policy && may_use_pin ? find_pin(policy, host) : NULL;
    if (pin && pin->port && policy_denies(policy, host, pin->port))
        return (struct verdict){.kind = VERDICT_REFUSE, .reason = "denied_by_rule"};
    return verdict;
}

static bool has_lost_its_pin(const struct policy *policy, const struct connection *connection)
{
    const struct endpoint *pin = connection->pinned ? find_pin(policy, connection->head.host) : NULL;
    return connection->pinned && (!pin || !endpoint_equal(pin, &connection->pin));
}

static void allow(const struct enforcer *enforcer, struct connection *connection,
                  const struct verdict *verdict)
{
    connection->reason = verdict->reason;
    snprintf(connection->grant_id, ID_SIZE, "%s", verdict->grant_id ? verdict->grant_id : "");
    const struct endpoint *pin = find_pin(enforcer->policy, connection->head.host);
    bool pinned = connection->state < CONNECTION_DIALING ? verdict->may_use_pin : connection->pinned;
    connection->inspected = policy_inspects(enforcer->policy, connection->head.host, connection->head.port,
                                            pinned && pin && pin->port);
    if (connection->state < CONNECTION_DIALING)
        connection_dial(connection, pin, verdict->may_use_pin);
    else if (connection->exchange)
        connection_review_request(connection);
    else if (connection->relay && connection->inspected)
        connection_refuse(connection, "now_inspected");
}

void enforcer_decide(struct enforcer *enforcer, struct connection *connection)
{
    struct verdict verdict = judge(enforcer, connection);
    const struct connection *twin = verdict.kind == VERDICT_ASK ? held_twin(connection) : NULL;
    if (verdict.kind == VERDICT_ALLOW) {
        allow(enforcer, connection, &verdict);
    } else if (verdict.kind == VERDICT_REFUSE) {
        connection_refuse(connection, verdict.reason);
    } else if (twin) {
        memcpy(connection->approval_id, twin->approval_id, ID_SIZE);
        hold(enforcer, connection, twin->held_at_revision);
    } else {
        connection_wait(connection, CONNECTION_ASKING, ALLOWANCE_ASKING_SECONDS);
        ask_next(enforcer);
    }
}

void enforcer_decide_request(struct enforcer *enforcer, struct connection *connection)
{
    /* Each new policy brings a request that is under way here again, and the quota must not end that one. */
    if (enforcer->connections->records_full && connection->inspected &&
        exchange_request(connection->exchange)->state == REQUEST_NEW)
        connection_refuse(connection, "record_quota");
    else
        gate_decide(enforcer->gate, connection);
}

/* Whether its approval is no longer pending. The caller has found no grant, so that means a no. */
static bool was_denied(const struct enforcer *enforcer, const struct connection *connection)
{
    const struct policy *policy = enforcer->policy;
    return connection->state == CONNECTION_HELD && policy->revision > connection->held_at_revision &&
           !policy_is_pending(policy, connection->approval_id);
}

static void review(const struct enforcer *enforcer, struct connection *connection)
{
    struct verdict verdict = judge(enforcer, connection);
    bool unlisted = strcmp(verdict.reason, "not_allowed") == 0;
    if (verdict.kind == VERDICT_ALLOW && connection->pinned && !verdict.may_use_pin)
        connection_refuse(connection, "pin_needs_rule");
    else if (verdict.kind == VERDICT_ALLOW && has_lost_its_pin(enforcer->policy, connection))
        connection_refuse(connection, "pin_changed");
    else if (verdict.kind == VERDICT_ALLOW)
        allow(enforcer, connection, &verdict);
    else if (connection->state >= CONNECTION_DIALING)
        connection_refuse(connection, unlisted && *connection->grant_id ? "grant_ended" : verdict.reason);
    else if (verdict.kind == VERDICT_REFUSE)
        connection_refuse(connection, verdict.reason);
    else if (unlisted && was_denied(enforcer, connection))
        connection_refuse(connection, "denied");
}

static void review_all(struct enforcer *enforcer)
{
    gate_set_policy(enforcer->gate, enforcer->policy_is_void ? NULL : enforcer->policy,
                    enforcer->trusts_grants);
    TAILQ_FOREACH_SAFE (connection, &enforcer->connections->list, link)
        if (connection->state != CONNECTION_HEAD && connection->state < CONNECTION_CLOSING)
            review(enforcer, connection);
}

static void on_expiry(void *arg)
{
    struct enforcer *enforcer = arg;
    /* Set the timer before the review, so that a grant which ends during it gets a review of its own. */
    double now = loop_now();
    double next = policy_next_expiry(enforcer->policy, now);
    if (isfinite(next))
        timer_set(enforcer->expiry, next - now);
    review_all(enforcer);
}

void enforcer_set_policy(struct enforcer *enforcer, struct policy *policy)
{
    if (policy && !policy_replace(&enforcer->policy, policy))
        return;
    enforcer->policy_is_void = !policy;
    if (policy)
        enforcer->connections->records_full = policy->records_full;
    on_expiry(enforcer);
}

void enforcer_trust_grants(struct enforcer *enforcer, bool trusts)
{
    enforcer->trusts_grants = trusts;
    review_all(enforcer);
}

struct enforcer *enforcer_new(struct connection_set *connections, bool trusts_grants)
{
    struct enforcer *enforcer = xcalloc(sizeof *enforcer);
    *enforcer = (struct enforcer){.connections = connections,
                                  .trusts_grants = trusts_grants,
                                  .expiry = timer_new(on_expiry, enforcer),
                                  .gate = gate_new(connections)};
    return enforcer;
}

void enforcer_free(struct enforcer *enforcer)
{
    struct ask *ask;
    LIST_FOREACH (ask, &enforcer->asks, link)
        ask->enforcer = NULL;
    timer_free(enforcer->expiry);
    gate_free(enforcer->gate);
    policy_free(enforcer->policy);
    free(enforcer);
}
