/* A scope's network policy (docs/protocols.md), and what it says of one destination. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/net/address.h"
#include "worker/network/request_rules.h"
#include "worker/network/secrets.h"

#include <stdbool.h>

#define AUTO_POLICY __attribute__((cleanup(policy_free_local)))

struct policy_texts {
    const char **items;
    size_t count;
};

struct grant {
    const char *id, *host;
    int port;
    const char *method, *path; /* NULL for a grant of the host itself */
    const json_t *secrets;     /* the names of those that the person saw; may be NULL */
    double ends_at;            /* on the caller's clock; INFINITY for a lasting grant */
};

struct policy_pin {
    const char *host;
    struct endpoint to;
};

/* Read-only outside policy.c. */
struct policy {
    const char *scope_id, *tenant_id;
    const char *tenant; /* its name, by which a pin may name it */
    json_int_t revision;
    enum { POLICY_NONE, POLICY_ALLOWLIST, POLICY_OPEN } mode;
    bool prompts;      /* whether a person is asked about a destination that is not listed */
    bool records_full; /* its tenant has no room for rows, so no connection or request may start */
    double hold_seconds;
    struct policy_texts allow, deny; /* rules */
    struct policy_texts pending;     /* ids of the approvals that await a decision */
    struct grant *grants;
    size_t grant_count;
    struct request_rules requests, tenant_requests;
    struct secrets secrets;
    struct policy_pin *pins; /* those made through the API that serve this tenant */
    size_t pin_count;

    json_t *source; /* owns the texts */
    size_t references;
};

struct verdict {
    enum { VERDICT_ALLOW, VERDICT_REFUSE, VERDICT_ASK } kind;
    const char *reason;   /* a static code */
    const char *grant_id; /* borrowed from the policy; NULL unless it rests on a grant */
    bool may_use_pin;
};

/* Fails if `json` is NULL, or a member is missing or mistyped. The time that a grant
 * has left counts from `now`, so parse a policy as soon as it arrives. */
struct policy *policy_parse(const json_t *json, double now, struct error *err);
/* A new JSON object for the proxy. Its grants have their end times in `seconds_left`, so parse it with a
 * `now` of 0. */
json_t *policy_export(const struct policy *policy);
/* Gives up the caller's reference. Takes NULL. */
void policy_free(struct policy *policy);
void policy_free_local(struct policy **policy);

/* Makes `*current`, which may be NULL, another reference to `next`, unless `next` has a lower revision. Says
 * whether it did. */
bool policy_replace(struct policy **current, struct policy *next);

/* With a NULL policy, a server must be asked about every destination. `trust_grants` is false while the
 * worker could not have heard of a revocation. */
struct verdict policy_judge(const struct policy *policy, const char *host, int port, double now,
                            bool trust_grants);
bool policy_denies(const struct policy *policy, const char *host, int port);
/* NULL if it has none for the name. */
const struct endpoint *policy_find_pin(const struct policy *policy, const char *host);
/* Whether the proxy must read the HTTP that goes there. Here and below, `one_port` says that a pin sends
 * every port of the name to the same one. The request rules for any of its ports then apply. */
bool policy_inspects(const struct policy *policy, const char *host, int port, bool one_port);
bool policy_inspects_any(const struct policy *policy);
bool policy_has_request_rules(const struct policy *policy, const char *host, int port, bool one_port);
/* The stricter of what the scope's rules and its tenant's say. `path` is in normal form, here and below. */
enum effect policy_judge_request(const struct policy *policy, const char *host, int port, bool one_port,
                                 const char *method, const char *path);
/* `secrets` are the names of those that it carries, with commas; or NULL. */
bool policy_grants_request(const struct policy *policy, const char *host, int port, const char *method,
                           const char *path, const char *secrets, double now);

bool policy_is_pending(const struct policy *policy, const char *approval_id);
/* When the next grant ends, or INFINITY. */
double policy_next_expiry(const struct policy *policy, double now);
