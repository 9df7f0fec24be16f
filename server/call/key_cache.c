#include "server/call/key_cache.h"

#include "paddock/base/loop.h"
#include "server/call/wait.h"

#include <string.h>

#define REMEMBER_SECONDS 60
/* After the database says rate_limited, the server refuses the key's calls by itself for this long. */
#define THROTTLE_SECONDS 0.25
/* Each of those waits this long for its refusal, so that a client which retries at once is slowed. */
#define PENALTY_SECONDS 0.05
/* While the database is down, an operator's key is still accepted if it was confirmed at most this long
 * before the database last answered about any key. */
#define OPERATOR_SECONDS 900

struct known_key {
    char hash[SECRET_HEX_SIZE], tenant_id[ID_SIZE];
    bool worker;
    double until, throttled_until;
};

struct check {
    struct call *call;
    bool worker;
    call_step *next;
};

static struct known_key known[16 * 16 * 16];

/* Operators' keys have a table of their own, so that other keys cannot evict them. */
static struct operator_key {
    char hash[SECRET_HEX_SIZE];
    double confirmed_at;
} operators[16];
static double last_verdict_at;

/* The key's entry, or else the oldest one. */
static struct operator_key *operator_slot_of(const struct call *call)
{
    struct operator_key *oldest = operators;
    for (struct operator_key *key = operators; key < operators + COUNT(operators); key++) {
        if (secret_equal(key->hash, call->key_hash))
            return key;
        oldest = key->confirmed_at < oldest->confirmed_at ? key : oldest;
    }
    return oldest;
}

void key_cache_confirm_operator(const struct call *call)
{
    struct operator_key *key = operator_slot_of(call);
    memcpy(key->hash, call->key_hash, sizeof key->hash);
    key->confirmed_at = last_verdict_at = loop_now();
}

bool key_cache_knows_operator(const struct call *call)
{
    const struct operator_key *key = operator_slot_of(call);
    return secret_equal(key->hash, call->key_hash) && key->confirmed_at + OPERATOR_SECONDS > last_verdict_at;
}

static struct known_key *slot_of(const struct call *call)
{
    return &known[strtoul((char[]){call->key_hash[0], call->key_hash[1], call->key_hash[2], 0}, NULL, 16)];
}

static void refuse_throttled(struct call *call, json_t *news)
{
    call_refuse(call, "rate_limited", "The tenant is over its quota of requests a second. Slow down.");
}

static void judge(const struct check *check, const struct known_key *key)
{
    struct call *call = check->call;
    memcpy(call->tenant_id, key->tenant_id, ID_SIZE);
    if (key->worker != check->worker)
        call_refuse(call, "unauthenticated",
                    key->worker ? "A worker's key does not open the API." : "This needs a worker's key.");
    else if (loop_now() < key->throttled_until)
        wait_for(call, PENALTY_SECONDS, refuse_throttled);
    else if (call->state != CALL_GONE)
        check->next(call);
}

static int remember(const struct call *call, const struct result *result, struct error *err)
{
    static const char what[] = "the database's verdict on a key";
    const char *tenant_id = "";
    json_t *tenant; /* null for the operator and for workers */
    int worker;
    if (json_parse(result->more, what, err, "{s:o,s:b}", "tenant_id", &tenant, "worker", &worker) ||
        (!json_is_null(tenant) && json_parse(tenant, what, err, "s", &tenant_id)))
        return -1;
    struct known_key *key = slot_of(call);
    *key = (struct known_key){.worker = worker, .until = loop_now() + REMEMBER_SECONDS};
    memcpy(key->hash, call->key_hash, sizeof key->hash);
    snprintf(key->tenant_id, ID_SIZE, "%s", tenant_id);
    last_verdict_at = loop_now();
    if (!worker && !*tenant_id)
        key_cache_confirm_operator(call);
    return 0;
}

static void on_authenticated(void *arg, const struct error *failure, const struct result *result)
{
    AUTO_FREE struct check *check = arg;
    struct call *call = check->call;
    struct error err;
    if (failure && !strcmp(failure->code, "unauthenticated"))
        key_cache_learn(call, failure);
    if (failure || remember(call, result, &err))
        call_fail(call, failure ? failure : &err);
    else
        judge(check, slot_of(call));
    call_release(call);
}

void key_cache_check(struct call *call, const char *key, bool worker, call_step *next)
{
    if (!key) {
        call_refuse(call, "unauthenticated", "Send a key, as Authorization: Bearer KEY.");
        return;
    }
    secret_hash(key, call->key_hash);
    key_cache_check_hashed(call, worker, next);
}

void key_cache_check_hashed(struct call *call, bool worker, call_step *next)
{
    struct check check = {call, worker, next};
    const struct known_key *slot = slot_of(call);
    if (call->route && call->route->flags & ROUTE_DURING_OUTAGE && key_cache_knows_operator(call)) {
        next(call);
        return;
    }
    if (!strcmp(slot->hash, call->key_hash) && loop_now() < slot->until) {
        judge(&check, slot);
        return;
    }
    call_hold(call);
    database_call(DATABASE_LANE_STRANGERS, "authenticate", json_pack("{s:s}", "key_hash", call->key_hash),
                  NULL, 0, on_authenticated, memcpy(xcalloc(sizeof check), &check, sizeof check));
}

void key_cache_learn(const struct call *call, const struct error *err)
{
    struct known_key *slot = slot_of(call);
    if (!strcmp(err->code, "unauthenticated") && key_cache_knows_operator(call))
        *operator_slot_of(call) = (struct operator_key){0};
    if (strcmp(slot->hash, call->key_hash) != 0)
        return;
    if (!strcmp(err->code, "unauthenticated"))
        slot->until = 0;
    /* A worker calls on behalf of all its tenants, and only one of them is over a limit. */
    if (!strcmp(err->code, "rate_limited") && !slot->worker)
        slot->throttled_until = loop_now() + THROTTLE_SECONDS;
}
