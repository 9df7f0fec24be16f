/* What a scope's network policy says of one destination. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A zeroed policy knows nothing, so every destination needs asking. */
struct policy {
    json_t *json; /* as the server sent it, and each temporary grant has "until", on the monotonic clock */
};

struct verdict {
    enum { VERDICT_ALLOW, VERDICT_REFUSE, VERDICT_ASK } kind;
    const char *reason;   /* a static code */
    const char *grant_id; /* borrowed from the policy; NULL unless it rests on a grant */
    bool may_use_pin;
};

/* Copies `json`, unless its revision is lower; says whether it did. */
bool policy_update(struct policy *policy, const json_t *json, double now);
void policy_clear(struct policy *policy);

/* `trust_grants` is false while the worker could not have heard of a revocation. */
struct verdict policy_judge(const struct policy *policy, const char *host, int port, double now,
                            bool trust_grants);
/* When the next grant ends, or INFINITY. */
double policy_next_expiry(const struct policy *policy, double now);
