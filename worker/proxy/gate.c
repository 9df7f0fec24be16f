/* The policy decides about requests, with one exception: a server's answer "once" lets a request through by
 * itself. It means that the server has used up an `allow_once` grant. Such a grant is never in the policy, so
 * a worker that restarts cannot use it twice. */
#include "worker/proxy/gate.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/net/request_path.h"
#include "worker/proxy/allowance.h"
#include "worker/proxy/exchange.h"
#include "worker/proxy/holds.h"
#include "worker/proxy/parent.h"
#include "worker/proxy/refusal.h"

#include <string.h>

struct gate {
    struct connection_set *connections;
    const struct policy *policy;
    bool trusts_grants;
    json_t *masks, *masked; /* the masks, and the policy's secrets from which they were made */
    LIST_HEAD(, ask) asks;
    size_t ask_count;
    struct allowance allowance;
};

struct ask {
    LIST_ENTRY(ask) link;
    struct gate *gate; /* NULL once the sandbox has gone */
    char connection_id[ID_SIZE];
    long number;
    char *secrets; /* the names of those that the request would carry, with commas */
};

/* Of two secrets for one header, the first is used. */
static size_t choose_secrets(const struct gate *gate, const struct connection *connection,
                             struct request *request, struct credential credentials[SECRETS_MAX])
{
    const char *headers[SECRETS_MAX + 1] = {0};
    size_t count = 0;
    free(TAKE(request->secrets));
    for (size_t i = 0; request->is_tls && i < gate->policy->secrets.count; i++) {
        const struct secret *secret = &gate->policy->secrets.items[i];
        if (!secret_is_for(secret, connection->head.host, connection->head.port) ||
            message_names(secret->header, headers))
            continue;
        AUTO_FREE char *before = request->secrets;
        request->secrets = before ? xprintf("%s,%s", before, secret->name) : xstrdup(secret->name);
        headers[count] = secret->header;
        credentials[count++] = (struct credential){secret->header, secret->text};
    }
    return count;
}

static void pass(const struct gate *gate, const struct connection *connection, const char *reason)
{
    struct request *request = exchange_request(connection->exchange);
    struct credential credentials[SECRETS_MAX];
    json_auto_t *masks = secrets_choose_masks(gate->masks, connection->head.host, connection->head.port);
    if (request->state == REQUEST_PASSED) { /* a long response could echo a newer secret */
        exchange_mask_too(connection->exchange, masks);
        return;
    }
    size_t count = choose_secrets(gate, connection, request, credentials);
    if (count && !gate->trusts_grants) { /* it may have been rotated or detached meanwhile */
        exchange_refuse(connection->exchange, "server_unreachable",
                        "it needs a secret, and the worker cannot reach a Paddock server");
        return;
    }
    exchange_pass(connection->exchange, reason,
                  &(struct treatment){.credentials = credentials,
                                      .credential_count = count,
                                      .masks = masks,
                                      .guarded = request->is_inspected});
}

/* Gives the request its path in normal form, or fails with a refusal's reason as the code. */
static int check_for_rules(struct request *request, struct error *err)
{
    const char *override = request_find_override(request->head);
    if (override)
        return fail(err, "ambiguous_path", "with %.40s, a server could take the request for another",
                    override);
    if (!request->path)
        request->path = request_path_normalize(request->head->target, err);
    return request->path ? 0 : -1;
}

static void ask_next(struct gate *gate);

/* Whether its approval is no longer pending. The policy does not show whether that was a no or an
 * `allow_once`, so the request must then ask a server again. */
static bool is_decided(const struct gate *gate, const struct request *request)
{
    return request->state == REQUEST_HELD && gate->policy->revision > request->held_at_revision &&
           !policy_is_pending(gate->policy, request->approval_id);
}

static void prompt(struct gate *gate, struct connection *connection, struct request *request)
{
    const struct policy *policy = gate->policy;
    struct credential credentials[SECRETS_MAX];
    if (request->state != REQUEST_PASSED)
        choose_secrets(gate, connection, request, credentials);
    if (request->is_granted_once ||
        (gate->trusts_grants &&
         policy_grants_request(policy, connection->head.host, connection->head.port, request->head->method,
                               request->path, request->secrets, loop_now()))) {
        pass(gate, connection, "grant");
    } else if (request->state == REQUEST_PASSED) {
        exchange_refuse(connection->exchange, "grant_ended", NULL);
    } else if (request->state == REQUEST_NEW && request_is_git_probe(request->head)) {
        exchange_answer(connection->exchange, "git_probe"); /* or the probe would use up an `allow_once` */
    } else if (request->state == REQUEST_NEW || is_decided(gate, request)) {
        exchange_wait(connection->exchange, REQUEST_ASKING, ALLOWANCE_ASKING_SECONDS);
        ask_next(gate);
    }
}

void gate_decide(struct gate *gate, struct connection *connection)
{
    struct request *request = exchange_request(connection->exchange);
    const struct policy *policy = gate->policy;
    const char *host = connection->head.host;
    int port = connection->head.port;
    struct error err;
    if (request->state == REQUEST_NONE)
        return;
    if (!policy) {
        exchange_refuse(connection->exchange, "not_allowed", NULL);
        return;
    }
    bool one_port = connection->pinned && connection->pin.port;
    request->is_inspected |= policy_inspects(policy, host, port, one_port);
    bool has_rules = policy_has_request_rules(policy, host, port, one_port);
    if (request->is_inspected && request_is_trace(request->head))
        exchange_refuse(connection->exchange, "trace_refused", NULL);
    else if (has_rules && check_for_rules(request, &err))
        exchange_refuse(connection->exchange, refusal_reason(err.code), err.detail);
    else
        switch (has_rules
                    ? policy_judge_request(policy, host, port, one_port, request->head->method, request->path)
                    : EFFECT_NONE) {
        case EFFECT_NONE:
            pass(gate, connection, "no_rules");
            break;
        case EFFECT_ALLOW:
            pass(gate, connection, "rule");
            break;
        case EFFECT_PROMPT:
            prompt(gate, connection, request);
            break;
        case EFFECT_DENY:
            exchange_refuse(connection->exchange, "request_denied", NULL);
            break;
        }
}

static void take_answer(struct gate *gate, struct connection *connection, const struct parent_answer *answer)
{
    struct request *request = exchange_request(connection->exchange);
    if (answer->approval_id)
        memcpy(request->approval_id, answer->approval_id, ID_SIZE);
    if (answer->outcome == ANSWER_PENDING && gate->policy) {
        request->held_at_revision = answer->revision;
        exchange_wait(connection->exchange, REQUEST_HELD, gate->policy->hold_seconds);
    } else if (answer->outcome == ANSWER_ONCE) {
        request->is_granted_once = true;
    } else {
        exchange_refuse(connection->exchange,
                        answer->outcome == ANSWER_DENIED ? answer->reason : "server_unreachable", NULL);
    }
    gate_decide(gate, connection); /* the person may have decided before this answer came */
}

/* Whether the request still carries exactly the secrets that it asked about. The policy that came with the
 * answer may have changed them, and then the request must ask again. */
static bool carries_just(const struct gate *gate, const struct connection *connection, const char *secrets)
{
    struct request *request = exchange_request(connection->exchange);
    struct credential credentials[SECRETS_MAX];
    if (gate->policy)
        choose_secrets(gate, connection, request, credentials);
    return !strcmp(secrets, request->secrets ? request->secrets : "");
}

static void on_answer(void *arg, const struct parent_answer *answer)
{
    AUTO_FREE struct ask *ask = arg;
    AUTO_FREE char *secrets = ask->secrets;
    struct gate *gate = ask->gate;
    struct connection *connection;
    if (!gate)
        return;
    LIST_REMOVE(ask, link);
    gate->ask_count--;
    holds_changed(gate->connections->holds); /* the server assumes that a request which asked is now held */
    TAILQ_FOREACH (connection, &gate->connections->list, link) {
        struct request *request = connection->exchange ? exchange_request(connection->exchange) : NULL;
        if (!request || request->number != ask->number || strcmp(connection->id, ask->connection_id) != 0)
            continue;
        if (request->state == REQUEST_ASKING && answer->outcome == ANSWER_ALLOWED)
            gate_decide(gate, connection); /* the review for the answer's policy may still be waiting */
        request->is_asked = false;
        if (request->state == REQUEST_ASKING &&
            (answer->outcome != ANSWER_ONCE || carries_just(gate, connection, secrets)))
            take_answer(gate, connection, answer);
    }
    ask_next(gate);
}

static void send_ask(struct gate *gate, const struct connection *connection, struct request *request)
{
    struct credential credentials[SECRETS_MAX];
    struct ask *ask = xcalloc(sizeof *ask);
    *ask = (struct ask){.gate = gate, .number = request->number};
    memcpy(ask->connection_id, connection->id, ID_SIZE);
    LIST_INSERT_HEAD(&gate->asks, ask, link);
    gate->ask_count++;
    request->is_asked = true;
    choose_secrets(gate, connection, request, credentials);
    ask->secrets = xstrdup(request->secrets ? request->secrets : "");
    json_t *question = must(
        json_pack("{s:s,s:s*,s:s,s:i,s:b,s:s,s:s,s:s*,s:s*}", "scope_id", gate->connections->scope_id,
                  "command_id", *connection->command_id ? connection->command_id : NULL, "host",
                  connection->head.host, "port", connection->head.port, "interactive",
                  connection->interactive, "method", request->head->method, "path", request->path, "secrets",
                  request->secrets, "approval_id", *request->approval_id ? request->approval_id : NULL));
    parent_ask(question, on_answer, ask);
}

static void ask_next(struct gate *gate)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &gate->connections->list, link) {
        struct request *request = connection->exchange ? exchange_request(connection->exchange) : NULL;
        if (gate->ask_count == ALLOWANCE_ASKS_AT_ONCE || !gate->policy)
            return;
        if (!request || request->state != REQUEST_ASKING || request->is_asked)
            continue;
        if (allowance_take(&gate->allowance))
            send_ask(gate, connection, request);
        else
            exchange_refuse(connection->exchange, "too_many_approvals", NULL);
    }
}

void gate_set_policy(struct gate *gate, const struct policy *policy, bool trusts_grants)
{
    json_t *secrets = policy ? json_get(policy->source, "secrets") : NULL;
    if (secrets && !json_equal(secrets, gate->masked)) {
        json_auto_t *earlier = gate->masks, *replaced = gate->masked;
        gate->masks = secrets_list_masks(&policy->secrets, earlier);
        gate->masked = json_incref(secrets);
    }
    gate->policy = policy;
    gate->trusts_grants = trusts_grants;
}

struct gate *gate_new(struct connection_set *connections)
{
    struct gate *gate = xcalloc(sizeof *gate);
    *gate = (struct gate){.connections = connections};
    return gate;
}

void gate_free(struct gate *gate)
{
    struct ask *ask;
    LIST_FOREACH (ask, &gate->asks, link)
        ask->gate = NULL;
    json_decref(gate->masks);
    json_decref(gate->masked);
    free(gate);
}
