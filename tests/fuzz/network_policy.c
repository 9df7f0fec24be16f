/* A policy either fails to parse, or can judge; and one whose mode is "none" allows nothing. */
/* Links: worker/network/policy.c */
/* Links: worker/network/request_rules.c worker/network/secrets.c */
#include "worker/network/policy.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    json_auto_t *json = json_loadb((const char *)data, size, JSON_DECODE_ANY, NULL);
    AUTO_POLICY struct policy *policy = policy_parse(json, 0, &err);
    AUTO_POLICY struct policy *current = NULL;
    if (!policy)
        return 0;
    bool replaced = policy_replace(&current, policy);
    replaced &= policy_replace(&current, policy); /* by itself */
    struct verdict verdict = policy_judge(current, "a.test", 443, 1, true);
    assert(replaced && verdict.reason && policy_next_expiry(current, 1) > 1);
    assert(policy->mode != POLICY_NONE || verdict.kind == VERDICT_REFUSE);
    return 0;
}
