/* The parser, verdicts, and how grants age on the worker's clock. */
/* Links: worker/network/policy.c */
/* Links: worker/network/request_rules.c worker/network/secrets.c */
#include "paddock/base/memory.h"
#include "tests/unit/tap.h"
#include "worker/network/policy.h"

#define ID(digit) "00000000-0000-4000-8000-00000000000" #digit

static struct policy *policy;

static json_t *sample(int revision, const char *mode)
{
    return json_pack(
        "{ss ss ss si ss ss si s[ss] s[s] s[s] s[{ss ss si si} {ss ss si sf} {ss ss si sn} {ss ss si sn}]}",
        "scope_id", ID(7), "tenant_id", ID(8), "tenant", "acme", "revision", revision, "mode", mode,
        "approval", "prompt", "hold_seconds", 60, "allow", "rule.test", "no.test", "deny", "no.test",
        "pending", ID(9), "grants", "id", ID(1), "host", "brief.test", "port", 80, "seconds_left", 30, "id",
        ID(2), "host", "both.test", "port", 80, "seconds_left", 30.0, "id", ID(3), "host", "both.test",
        "port", 80, "seconds_left", "id", ID(4), "host", "no.test", "port", 80, "seconds_left");
}

static bool update(int revision, const char *mode, double now)
{
    struct error err;
    json_auto_t *json = sample(revision, mode);
    AUTO_POLICY struct policy *next = policy_parse(json, now, &err);
    return next && policy_replace(&policy, next);
}

static bool is_refused(const json_t *json)
{
    struct error err;
    AUTO_POLICY struct policy *parsed = policy_parse(json, 0, &err);
    return !parsed && *err.detail;
}

/* `object` is `json` or a part of it. */
static void check_members(const json_t *json, json_t *object)
{
    json_auto_t *whole = json_copy(object);
    const char *name;
    json_t *value;
    json_object_foreach (whole, name, value) {
        json_object_del(object, name);
        ok(is_refused(json), "a missing %s is an error", name);
        json_object_set_new(object, name, json_true());
        ok(is_refused(json), "a mistyped %s is an error", name);
        json_object_set(object, name, value);
    }
    ok(!is_refused(json), "with every member it is whole again");
}

static void check_parser(void)
{
    static const char *const changes[] = {
        "{\"mode\": \"unheard-of\"}", "{\"approval\": \"maybe\"}", "{\"scope_id\": \"../x\"}",
        "{\"revision\": -1}",         "{\"hold_seconds\": -1}",    "{\"hold_seconds\": 1e300}",
        "{\"deny\": null}",           "{\"deny\": [1]}",           "{\"allow\": [null]}",
        "{\"grants\": [1]}",
    };
    json_auto_t *json = sample(1, "open");
    json_t *grant = json_array_get(json_object_get(json, "grants"), 0);
    check_members(json, json);
    check_members(json, grant);
    for (size_t i = 0; i < COUNT(changes); i++) {
        json_auto_t *changed = json_copy(json);
        json_object_update_new(changed, json_loads(changes[i], 0, NULL));
        ok(is_refused(changed), "%s is an error", changes[i]);
    }
    json_object_set_new(grant, "port", json_integer((1LL << 32) + 80));
    ok(is_refused(json), "a port does not wrap around");
    ok(is_refused(NULL), "no policy is an error");
}

static const char *reason(const char *host, int port, double now)
{
    return policy_judge(policy, host, port, now, true).reason;
}

int main(void)
{
    is_int(policy_judge(policy, "rule.test", 80, 0, true).kind, VERDICT_ASK,
           "with no policy, the server is asked");
    update(2, "allowlist", 100);
    is_str(policy->scope_id, ID(7), "its scope");
    is_int(policy->revision, 2, "its revision");
    ok(policy_is_pending(policy, ID(9)) && !policy_is_pending(policy, ID(1)), "its pending approvals");
    is_str(reason("rule.test", 443, 100), "rule", "a rule");
    is_str(reason("no.test", 80, 100), "denied_by_rule", "deny beats a rule and a grant");
    is_str(reason("brief.test", 80, 129.9), "grant", "a grant before its end");
    is_str(reason("brief.test", 443, 100), "not_allowed", "a grant is for one port");
    is_str(reason("brief.test", 80, 130), "not_allowed", "a grant at its end");
    is_str(policy_judge(policy, "both.test", 80, 1e9, true).grant_id, ID(3),
           "a lasting grant outlives a brief one");
    is_str(policy_judge(policy, "both.test", 80, 100, false).reason, "server_unreachable",
           "grants need a server");
    is_str(policy_judge(policy, "rule.test", 80, 100, false).reason, "rule", "rules do not");
    update(2, "allowlist", 120);
    is_int(policy_next_expiry(policy, 120), 130, "a late copy does not lengthen a grant");
    ok(!update(1, "open", 120), "an older policy is ignored");
    update(3, "open", 120);
    struct verdict open = policy_judge(policy, "any.test", 22, 120, true);
    ok(open.kind == VERDICT_ALLOW && !open.may_use_pin, "open allows any host, and no pin");
    is_str(reason("no.test", 22, 120), "denied_by_rule", "deny binds an open scope");
    update(4, "none", 120);
    is_str(reason("both.test", 80, 120), "network_off", "none beats grants");
    ok(!update(5, "unheard-of", 120), "an unknown mode is refused");
    is_str(reason("rule.test", 80, 120), "network_off", "an unknown mode allows nothing");
    policy_free(policy);
    check_parser();
    return tap_done();
}
