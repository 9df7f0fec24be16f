/* Parses a network policy, and judges destinations by its rules and grants. The clock is the caller's. */
#include "worker/network/policy.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/net/host.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MALFORMED "the network policy is malformed: "
#define MAX_HOLD_SECONDS 86400

static int parse_texts(const json_t *array, const char *name, struct policy_texts *texts, struct error *err)
{
    if (!json_is_array(array))
        return fail(err, "internal", MALFORMED "%s is not a list", name);
    texts->items = xcalloc((json_array_size(array) + 1) * sizeof *texts->items);
    for (; texts->count < json_array_size(array); texts->count++) {
        texts->items[texts->count] = json_string_value(json_array_get(array, texts->count));
        if (!texts->items[texts->count])
            return fail(err, "internal", MALFORMED "%s holds something other than a string", name);
    }
    return 0;
}

static int parse_grant(json_t *json, double now, struct grant *grant, struct error *err)
{
    json_int_t port;
    json_t *left;
    if (json_parse(json, "a grant", err, "{s?o s?s s?s ss ss sI so}", "secrets", &grant->secrets, "method",
                   &grant->method, "path", &grant->path, "id", &grant->id, "host", &grant->host, "port",
                   &port, "seconds_left", &left))
        return -1;
    if (!id_valid(grant->id) || !grant->method != !grant->path || port < 1 || port > 65535 ||
        !(json_is_null(left) || json_is_number(left)))
        return fail(err, "internal", "a grant has a bad id, port, path or seconds_left");
    grant->port = (int)port;
    grant->ends_at = json_is_null(left) ? INFINITY : now + json_number_value(left);
    return 0;
}

static int parse_grants(const json_t *array, double now, struct policy *policy, struct error *err)
{
    if (!json_is_array(array))
        return fail(err, "internal", MALFORMED "grants is not a list");
    policy->grant_count = json_array_size(array);
    policy->grants = xcalloc((policy->grant_count + 1) * sizeof *policy->grants);
    for (size_t i = 0; i < policy->grant_count; i++)
        if (parse_grant(json_array_get(array, i), now, &policy->grants[i], err))
            return -1;
    return 0;
}

static int parse_pins(const json_t *array, struct policy *policy, struct error *err)
{
    if (array && !json_is_array(array))
        return fail(err, "internal", MALFORMED "pins is not a list");
    policy->pin_count = json_array_size(array);
    policy->pins = xcalloc((policy->pin_count + 1) * sizeof *policy->pins);
    for (size_t i = 0; i < policy->pin_count; i++) {
        struct policy_pin *pin = &policy->pins[i];
        const char *address;
        json_int_t port;
        if (json_parse(json_array_get(array, i), "a pin", err, "{ss ss sI}", "host", &pin->host, "address",
                       &address, "port", &port))
            return -1;
        if (!address_parse(address, &pin->to.address) || port < 0 || port > 65535)
            return fail(err, "internal", MALFORMED "a pin has a bad address or port");
        pin->to.port = (int)port;
    }
    return 0;
}

static int parse_members(struct policy *policy, double now, struct error *err)
{
    const char *mode, *approval;
    json_t *allow, *deny, *pending, *grants;
    if (json_parse(policy->source, "the network policy", err, "{ss ss ss sI ss ss sF so so so so}",
                   "scope_id", &policy->scope_id, "tenant_id", &policy->tenant_id, "tenant", &policy->tenant,
                   "revision", &policy->revision, "mode", &mode, "approval", &approval, "hold_seconds",
                   &policy->hold_seconds, "allow", &allow, "deny", &deny, "pending", &pending, "grants",
                   &grants))
        return -1;
    if (!id_valid(policy->scope_id) || !id_valid(policy->tenant_id))
        return fail(err, "internal", MALFORMED "scope_id and tenant_id must be UUIDs");
    if (policy->revision < 0 || policy->hold_seconds < 0 || policy->hold_seconds > MAX_HOLD_SECONDS)
        return fail(err, "internal", MALFORMED "revision or hold_seconds is out of range");
    policy->mode = !strcmp(mode, "open")        ? POLICY_OPEN
                   : !strcmp(mode, "allowlist") ? POLICY_ALLOWLIST
                                                : POLICY_NONE;
    if (policy->mode == POLICY_NONE && strcmp(mode, "none") != 0)
        return fail(err, "internal", MALFORMED "mode must be none, allowlist or open");
    policy->records_full = json_is_true(json_get(policy->source, "records_full"));
    policy->prompts = !strcmp(approval, "prompt");
    if (!policy->prompts && strcmp(approval, "deny") != 0)
        return fail(err, "internal", MALFORMED "approval must be prompt or deny");
    if (parse_texts(allow, "allow", &policy->allow, err) || parse_texts(deny, "deny", &policy->deny, err) ||
        parse_texts(pending, "pending", &policy->pending, err) ||
        request_rules_parse(json_get(policy->source, "requests"), &policy->requests, err) ||
        request_rules_parse(json_get(policy->source, "tenant_requests"), &policy->tenant_requests, err) ||
        secrets_parse(json_get(policy->source, "secrets"), &policy->secrets, err) ||
        parse_pins(json_get(policy->source, "pins"), policy, err))
        return -1;
    return parse_grants(grants, now, policy, err);
}

struct policy *policy_parse(const json_t *json, double now, struct error *err)
{
    AUTO_POLICY struct policy *policy = xcalloc(sizeof *policy);
    policy->references = 1;
    policy->source = json_incref((json_t *)json);
    return parse_members(policy, now, err) ? NULL : TAKE(policy);
}

json_t *policy_export(const struct policy *policy)
{
    json_t *copy = must(json_copy(policy->source)), *grants = must(json_deep_copy(json_get(copy, "grants")));
    for (size_t i = 0; i < policy->grant_count; i++)
        if (isfinite(policy->grants[i].ends_at))
            json_object_set_new(json_array_get(grants, i), "seconds_left",
                                json_real(policy->grants[i].ends_at));
    json_object_set_new(copy, "grants", grants);
    return copy;
}

void policy_free(struct policy *policy)
{
    if (!policy || --policy->references > 0)
        return;
    free(policy->allow.items);
    free(policy->deny.items);
    free(policy->pending.items);
    free(policy->grants);
    free(policy->pins);
    request_rules_clear(&policy->requests);
    request_rules_clear(&policy->tenant_requests);
    secrets_clear(&policy->secrets);
    json_decref(policy->source);
    free(policy);
}

void policy_free_local(struct policy **policy)
{
    policy_free(*policy);
}

static double grant_end(const struct policy *policy, const char *id)
{
    for (size_t i = 0; i < policy->grant_count; i++)
        if (!strcmp(policy->grants[i].id, id))
            return policy->grants[i].ends_at;
    return INFINITY;
}

bool policy_replace(struct policy **current, struct policy *next)
{
    struct policy *old = *current;
    if (old && next->revision < old->revision)
        return false;
    /* A second copy of a revision may have been delayed on its way, which must not lengthen its grants. */
    if (old && next->revision == old->revision)
        for (size_t i = 0; i < next->grant_count; i++)
            next->grants[i].ends_at = fmin(next->grants[i].ends_at, grant_end(old, next->grants[i].id));
    next->references++;
    *current = next;
    policy_free(old);
    return true;
}

static bool any_rule(const struct policy_texts *rules, bool deny, const char *host, int port)
{
    for (size_t i = 0; i < rules->count; i++)
        if (host_rule_matches(rules->items[i], deny, host, port))
            return true;
    return false;
}

static const char *live_grant(const struct policy *policy, const char *host, int port, double now)
{
    for (size_t i = 0; i < policy->grant_count; i++) {
        const struct grant *grant = &policy->grants[i];
        if (!grant->method && grant->port == port && !strcmp(grant->host, host) && grant->ends_at > now)
            return grant->id;
    }
    return NULL;
}

bool policy_denies(const struct policy *policy, const char *host, int port)
{
    return any_rule(&policy->deny, true, host, port);
}

struct verdict policy_judge(const struct policy *policy, const char *host, int port, double now,
                            bool trust_grants)
{
    if (!policy)
        return (struct verdict){.kind = VERDICT_ASK, .reason = "not_allowed"};
    if (policy->mode == POLICY_NONE)
        return (struct verdict){.kind = VERDICT_REFUSE, .reason = "network_off"};
    if (policy_denies(policy, host, port))
        return (struct verdict){.kind = VERDICT_REFUSE, .reason = "denied_by_rule"};
    if (any_rule(&policy->allow, false, host, port))
        return (struct verdict){.kind = VERDICT_ALLOW, .reason = "rule", .may_use_pin = true};
    const char *grant = live_grant(policy, host, port, now);
    if (grant && trust_grants)
        return (struct verdict){
            .kind = VERDICT_ALLOW, .reason = "grant", .grant_id = grant, .may_use_pin = true};
    if (policy->mode == POLICY_OPEN)
        return (struct verdict){.kind = VERDICT_ALLOW, .reason = "open"};
    return (struct verdict){.kind = policy->prompts ? VERDICT_ASK : VERDICT_REFUSE,
                            .reason = grant ? "server_unreachable" : "not_allowed"};
}

bool policy_has_request_rules(const struct policy *policy, const char *host, int port, bool one_port)
{
    if (one_port && (request_rules_name_ports(&policy->requests, host) ||
                     request_rules_name_ports(&policy->tenant_requests, host)))
        return true;
    return request_rules_bind(&policy->requests, host, port) ||
           request_rules_bind(&policy->tenant_requests, host, port);
}

bool policy_inspects(const struct policy *policy, const char *host, int port, bool one_port)
{
    for (size_t i = 0; i < policy->secrets.count; i++)
        if (secret_is_for(&policy->secrets.items[i], host, port))
            return true;
    return policy_has_request_rules(policy, host, port, one_port);
}

bool policy_inspects_any(const struct policy *policy)
{
    return policy->secrets.count || policy->requests.count || policy->tenant_requests.count;
}

static enum effect stricter(enum effect a, enum effect b)
{
    return a > b ? a : b;
}

enum effect policy_judge_request(const struct policy *policy, const char *host, int port, bool one_port,
                                 const char *method, const char *path)
{
    enum effect here = stricter(request_rules_judge(&policy->requests, host, port, method, path),
                                request_rules_judge(&policy->tenant_requests, host, port, method, path));
    if (!one_port)
        return here;
    enum effect named =
        stricter(request_rules_judge_named_ports(&policy->requests, host, method, path),
                 request_rules_judge_named_ports(&policy->tenant_requests, host, method, path));
    /* A server raises an approval only at a port whose own rules prompt. */
    return named == EFFECT_PROMPT && here < named ? EFFECT_DENY : stricter(here, named);
}

static bool lists_all(const json_t *list, const char *names)
{
    AUTO_FREE char *copy = names ? xstrdup(names) : NULL;
    for (char *rest = copy; rest;)
        if (!json_lists(list, strsep(&rest, ",")))
            return false;
    return true;
}

bool policy_grants_request(const struct policy *policy, const char *host, int port, const char *method,
                           const char *path, const char *secrets, double now)
{
    for (size_t i = 0; i < policy->grant_count; i++) {
        const struct grant *grant = &policy->grants[i];
        if (grant->method && grant->port == port && grant->ends_at > now && !strcmp(grant->host, host) &&
            !strcmp(grant->method, method) && !strcmp(grant->path, path) &&
            lists_all(grant->secrets, secrets))
            return true;
    }
    return false;
}

const struct endpoint *policy_find_pin(const struct policy *policy, const char *host)
{
    for (size_t i = 0; i < policy->pin_count; i++)
        if (!strcmp(policy->pins[i].host, host))
            return &policy->pins[i].to;
    return NULL;
}

bool policy_is_pending(const struct policy *policy, const char *approval_id)
{
    for (size_t i = 0; i < policy->pending.count; i++)
        if (!strcmp(policy->pending.items[i], approval_id))
            return true;
    return false;
}

double policy_next_expiry(const struct policy *policy, double now)
{
    double next = INFINITY;
    for (size_t i = 0; policy && i < policy->grant_count; i++)
        if (policy->grants[i].ends_at > now)
            next = fmin(next, policy->grants[i].ends_at);
    return next;
}
