/* Verdicts, and how grants age on the worker's clock. */
/* Links: worker/egress/policy.c */
#include "tests/unit/tap.h"
#include "worker/egress/policy.h"

static struct policy policy;

static bool update(int revision, const char *mode, double now)
{
    json_auto_t *json = json_pack(
        "{si ss ss s[ss] s[s] s[{ss ss si si} {ss ss si si} {ss ss si sn} {ss ss si sn}]}", "revision",
        revision, "mode", mode, "approval", "prompt", "allow", "rule.test", "no.test", "deny", "no.test",
        "grants", "id", "1", "host", "brief.test", "port", 80, "seconds_left", 30, "id", "2", "host",
        "both.test", "port", 80, "seconds_left", 30, "id", "3", "host", "both.test", "port", 80,
        "seconds_left", "id", "4", "host", "no.test", "port", 80, "seconds_left");
    return policy_update(&policy, json, now);
}

static const char *reason(const char *host, int port, double now)
{
    return policy_judge(&policy, host, port, now, true).reason;
}

int main(void)
{
    is_int(policy_judge(&policy, "rule.test", 80, 0, true).kind, VERDICT_ASK,
           "with no policy, the server is asked");
    update(2, "allowlist", 100);
    is_str(reason("rule.test", 443, 100), "rule", "a rule");
    is_str(reason("no.test", 80, 100), "denied_by_rule", "deny beats a rule and a grant");
    is_str(reason("brief.test", 80, 129.9), "grant", "a grant before its end");
    is_str(reason("brief.test", 443, 100), "not_allowed", "a grant is for one port");
    is_str(reason("brief.test", 80, 130), "not_allowed", "a grant at its end");
    is_str(policy_judge(&policy, "both.test", 80, 1e9, true).grant_id, "3",
           "a lasting grant outlives a brief one");
    is_str(policy_judge(&policy, "both.test", 80, 100, false).reason, "server_unreachable",
           "grants need a server");
    is_str(policy_judge(&policy, "rule.test", 80, 100, false).reason, "rule", "rules do not");
    update(2, "allowlist", 120);
    is_int(policy_next_expiry(&policy, 120), 130, "a late copy does not lengthen a grant");
    ok(!update(1, "open", 120), "an older policy is ignored");
    update(3, "open", 120);
    struct verdict open = policy_judge(&policy, "any.test", 22, 120, true);
    ok(open.kind == VERDICT_ALLOW && !open.may_use_pin, "open allows any host, and no pin");
    is_str(reason("no.test", 22, 120), "denied_by_rule", "deny binds an open scope");
    update(4, "none", 120);
    is_str(reason("both.test", 80, 120), "network_off", "none beats grants");
    update(5, "unheard-of", 120);
    is_str(reason("rule.test", 80, 120), "network_off", "an unknown mode allows nothing");
    policy_clear(&policy);
    return tap_done();
}
