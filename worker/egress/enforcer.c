/* Lets a connection through, refuses it, or asks a server for an approval and holds it. Only the policy ever
 * lets one through: a server's answer counts by the policy that comes with it. */
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "worker/egress/egress.h"
#include "worker/egress/connection.h"
#include "worker/egress/refusal.h"
#include "worker/uplink/servers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ASKS_AT_ONCE 4
#define ASKS_PER_SECOND 10
#define ASK_BURST 200
#define ASK_SECONDS 5     /* for each server */
#define ASKING_SECONDS 20 /* for a connection, with its wait for a turn */

/* Each command asks for itself, so that its own stream shows the approval. */
struct ask {
    LIST_ENTRY(ask) link;
    struct egress *egress; /* NULL once the sandbox has gone */
    char command_id[ID_SIZE], host[HOST_SIZE];
    int port;
    bool interactive;
};

static void ask_next(struct egress *egress);

static bool serves(const struct ask *ask, const struct connection *connection)
{
    return ask->port == connection->head.port && ask->interactive == connection->interactive &&
           strcmp(ask->host, connection->head.host) == 0 &&
           strcmp(ask->command_id, connection->command_id) == 0;
}

static void hold(struct connection *connection, json_int_t revision)
{
    connection->held_at_revision = revision;
    connection_wait(connection, CONNECTION_HELD, connection->egress->policy->hold_seconds);
}

static void take_answer(struct connection *connection, const json_t *answer, const struct policy *policy)
{
    const char *approval = json_text(answer, "approval_id");
    if (id_valid(approval))
        memcpy(connection->approval_id, approval, ID_SIZE);
    if (json_is(answer, "outcome", "pending") && id_valid(approval) && policy)
        hold(connection, policy->revision);
    else if (json_is(answer, "outcome", "denied"))
        connection_refuse(connection, refusal_reason(json_str(answer, "reason")));
    else
        connection_refuse(connection,
                          answer && egress_trusts_grants() ? "not_allowed" : "server_unreachable");
}

static void on_answer(void *arg, const struct http_reply *reply)
{
    AUTO_FREE struct ask *ask = arg;
    struct egress *egress = ask->egress;
    if (!egress)
        return;
    LIST_REMOVE(ask, link);
    AUTO_POLICY struct policy *policy = NULL;
    if (reply->body) {
        struct error err;
        policy = policy_parse(json_get(reply->body, "network"), loop_now(), &err);
        if (!policy)
            log_error("ask for scope %s: %s", egress->scope_id, err.detail);
        egress_set_policy(egress, policy);
    }
    TAILQ_FOREACH_SAFE (connection, &egress->connections, link)
        if (connection->state == CONNECTION_ASKING && serves(ask, connection))
            take_answer(connection, reply->body, policy);
    /* The decision may have overtaken this answer. */
    admit_review(egress);
    ask_next(egress);
}

static bool take_allowance(struct egress *egress)
{
    double now = loop_now();
    double earned = egress->allowance_time > 0 ? (now - egress->allowance_time) * ASKS_PER_SECOND : ASK_BURST;
    egress->ask_allowance = fmin(ASK_BURST, egress->ask_allowance + earned);
    egress->allowance_time = now;
    if (egress->ask_allowance < 1)
        return false;
    egress->ask_allowance--;
    return true;
}

static void send_ask(const struct connection *connection)
{
    struct ask *ask = xcalloc(sizeof *ask);
    *ask = (struct ask){
        .egress = connection->egress, .port = connection->head.port, .interactive = connection->interactive};
    memcpy(ask->command_id, connection->command_id, ID_SIZE);
    memcpy(ask->host, connection->head.host, HOST_SIZE);
    LIST_INSERT_HEAD(&ask->egress->asks, ask, link);
    json_auto_t *head = must(json_pack("{ss ss? ss si sb}", "scope_id", ask->egress->scope_id, "command_id",
                                       *ask->command_id ? ask->command_id : NULL, "host", ask->host, "port",
                                       ask->port, "interactive", ask->interactive));
    servers_post("/internal/ask", head, ASK_SECONDS, on_answer, ask);
}

/* Sends an ask for each waiting connection that has none, as far as the limits go. */
static void ask_next(struct egress *egress)
{
    TAILQ_FOREACH_SAFE (connection, &egress->connections, link) {
        if (connection->state != CONNECTION_ASKING)
            continue;
        size_t under_way = 0;
        bool served = false;
        struct ask *ask;
        LIST_FOREACH (ask, &egress->asks, link) {
            under_way++;
            served |= serves(ask, connection);
        }
        if (under_way >= MAX_ASKS_AT_ONCE)
            return;
        if (served)
            continue;
        if (take_allowance(egress))
            send_ask(connection);
        else
            connection_refuse(connection, "too_many_approvals");
    }
}

static const struct connection *held_twin(const struct connection *connection)
{
    const struct connection *other;
    TAILQ_FOREACH (other, &connection->egress->connections, link)
        if (other->state == CONNECTION_HELD && other->head.port == connection->head.port &&
            other->interactive == connection->interactive &&
            strcmp(other->head.host, connection->head.host) == 0 &&
            strcmp(other->command_id, connection->command_id) == 0)
            return other;
    return NULL;
}

static struct verdict judge(const struct connection *connection)
{
    const struct egress *egress = connection->egress;
    return policy_judge(egress->policy_is_void ? NULL : egress->policy, connection->head.host,
                        connection->head.port, loop_now(), egress_trusts_grants());
}

static void allow(struct connection *connection, const struct verdict *verdict)
{
    connection->reason = verdict->reason;
    snprintf(connection->grant_id, ID_SIZE, "%s", verdict->grant_id ? verdict->grant_id : "");
    if (connection->state < CONNECTION_DIALING)
        connection_dial(connection, verdict->may_use_pin);
}

void admit_new(struct connection *connection)
{
    struct verdict verdict = judge(connection);
    const struct connection *twin = verdict.kind == VERDICT_ASK ? held_twin(connection) : NULL;
    if (verdict.kind == VERDICT_ALLOW) {
        allow(connection, &verdict);
    } else if (verdict.kind == VERDICT_REFUSE) {
        connection_refuse(connection, verdict.reason);
    } else if (twin) {
        memcpy(connection->approval_id, twin->approval_id, ID_SIZE);
        hold(connection, twin->held_at_revision);
    } else {
        connection_wait(connection, CONNECTION_ASKING, ASKING_SECONDS);
        ask_next(connection->egress);
    }
}

static bool was_denied(const struct connection *connection)
{
    const struct policy *policy = connection->egress->policy;
    return connection->state == CONNECTION_HELD && policy->revision > connection->held_at_revision &&
           !policy_is_pending(policy, connection->approval_id);
}

static void review(struct connection *connection)
{
    struct verdict verdict = judge(connection);
    bool unlisted = strcmp(verdict.reason, "not_allowed") == 0;
    if (verdict.kind == VERDICT_ALLOW && connection->pinned && !verdict.may_use_pin)
        connection_refuse(connection, "pin_needs_rule");
    else if (verdict.kind == VERDICT_ALLOW)
        allow(connection, &verdict);
    else if (connection->state >= CONNECTION_DIALING)
        connection_refuse(connection, unlisted && *connection->grant_id ? "grant_ended" : verdict.reason);
    else if (verdict.kind == VERDICT_REFUSE)
        connection_refuse(connection, verdict.reason);
    else if (unlisted && was_denied(connection))
        connection_refuse(connection, "denied");
}

void admit_review(struct egress *egress)
{
    TAILQ_FOREACH_SAFE (connection, &egress->connections, link)
        if (connection->state != CONNECTION_HEAD && connection->state != CONNECTION_CLOSING)
            review(connection);
}

void admit_forget(struct egress *egress)
{
    struct ask *ask;
    LIST_FOREACH (ask, &egress->asks, link)
        ask->egress = NULL;
}
