/* Judges destinations by rules and grants. The clock is the caller's. */
#include "worker/egress/policy.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/net/host.h"

#include <math.h>
#include <string.h>

static double grant_end(const json_t *grant)
{
    const json_t *until = json_get(grant, "until");
    return until ? json_number_value(until) : INFINITY;
}

static double known_end(const struct policy *policy, const char *id)
{
    size_t i;
    json_t *grant;
    json_array_foreach (json_get(policy->json, "grants"), i, grant)
        if (json_is(grant, "id", id))
            return grant_end(grant);
    return INFINITY;
}

bool policy_update(struct policy *policy, const json_t *json, double now)
{
    json_int_t step = json_int(json, "revision") - json_int(policy->json, "revision");
    if (!json_is_object(json) || step < 0)
        return false;
    json_t *copy = must(json_deep_copy(json));
    size_t i;
    json_t *grant;
    json_array_foreach (json_get(copy, "grants"), i, grant) {
        const json_t *left = json_get(grant, "seconds_left");
        if (!left)
            continue;
        double until = now + json_number_value(left);
        if (step == 0) /* a copy that was slow on its way must not lengthen the grant */
            until = fmin(until, known_end(policy, json_str(grant, "id")));
        json_object_set_new(grant, "until", json_real(until));
    }
    json_decref(policy->json);
    policy->json = copy;
    return true;
}

void policy_clear(struct policy *policy)
{
    json_decref(TAKE(policy->json));
}

static bool any_rule(const json_t *rules, bool deny, const char *host, int port)
{
    size_t i;
    json_t *rule;
    json_array_foreach (rules, i, rule)
        if (json_is_string(rule) && host_rule_matches(json_string_value(rule), deny, host, port))
            return true;
    return false;
}

static const char *live_grant(const struct policy *policy, const char *host, int port, double now)
{
    size_t i;
    json_t *grant;
    json_array_foreach (json_get(policy->json, "grants"), i, grant)
        if (json_int(grant, "port") == port && json_is(grant, "host", host) && grant_end(grant) > now)
            return json_str(grant, "id");
    return NULL;
}

struct verdict policy_judge(const struct policy *policy, const char *host, int port, double now,
                            bool trust_grants)
{
    const json_t *json = policy->json;
    if (!json)
        return (struct verdict){.kind = VERDICT_ASK, .reason = "not_allowed"};
    bool open = json_is(json, "mode", "open");
    if (!open && !json_is(json, "mode", "allowlist"))
        return (struct verdict){.kind = VERDICT_REFUSE, .reason = "network_off"};
    if (any_rule(json_get(json, "deny"), true, host, port))
        return (struct verdict){.kind = VERDICT_REFUSE, .reason = "denied_by_rule"};
    if (any_rule(json_get(json, "allow"), false, host, port))
        return (struct verdict){.kind = VERDICT_ALLOW, .reason = "rule", .may_use_pin = true};
    const char *grant = live_grant(policy, host, port, now);
    if (grant && trust_grants)
        return (struct verdict){
            .kind = VERDICT_ALLOW, .reason = "grant", .grant_id = grant, .may_use_pin = true};
    if (open)
        return (struct verdict){.kind = VERDICT_ALLOW, .reason = "open"};
    return (struct verdict){.kind = json_is(json, "approval", "prompt") ? VERDICT_ASK : VERDICT_REFUSE,
                            .reason = grant ? "server_unreachable" : "not_allowed"};
}

double policy_next_expiry(const struct policy *policy, double now)
{
    double next = INFINITY;
    size_t i;
    json_t *grant;
    json_array_foreach (json_get(policy->json, "grants"), i, grant)
        if (grant_end(grant) > now)
            next = fmin(next, grant_end(grant));
    return next;
}
