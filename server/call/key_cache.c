#include "server/call/key_cache.h"

#include "paddock/base/loop.h"
#include "server/call/wait.h"

#include <string.h>

#define REMEMBER_SECONDS 60
#define THROTTLE_SECONDS 0.25 /* after the database says rate_limited, it is spared the key's next calls */
/* Each of those waits this long for its refusal, so that a client which retries at once is slowed. */
#define PENALTY_SECONDS 0.05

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
    else if (!call->gone)
        check->next(call);
}

static void on_authenticated(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct check *check = arg;
    struct call *call = check->call;
    if (err) {
        call_fail(call, err);
    } else {
        struct known_key *key = slot_of(call);
        *key = (struct known_key){.worker = json_flag(result->more, "worker"),
                                  .until = loop_now() + REMEMBER_SECONDS};
        memcpy(key->hash, call->key_hash, sizeof key->hash);
        snprintf(key->tenant_id, ID_SIZE, "%s", json_str(result->more, "tenant_id"));
        judge(check, key);
    }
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
    if (strcmp(slot->hash, call->key_hash) != 0)
        return;
    if (!strcmp(err->code, "unauthenticated"))
        slot->until = 0;
    if (!strcmp(err->code, "rate_limited"))
        slot->throttled_until = loop_now() + THROTTLE_SECONDS;
}
