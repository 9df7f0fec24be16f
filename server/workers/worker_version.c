#include "server/workers/worker_version.h"

#include "paddock/base/log.h"
#include "paddock/base/map.h"
#include "paddock/protocol/version.h"
#include "server/call/key_cache.h"
#include "server/database/database.h"

#include <string.h>

/* A mismatch that this server has logged. There is at most one for each worker's key. */
struct logged {
    char key_hash[SECRET_HEX_SIZE];
    int version;
};

struct refusal {
    struct call *call;
    int version;
    struct error error;
};

static struct map logged_by_key;

static void log_once(const struct refusal *refusal, const char *worker_id, const char *name)
{
    struct logged *logged = map_get(&logged_by_key, refusal->call->key_hash);
    if (!logged) {
        logged = xcalloc(sizeof *logged);
        memcpy(logged->key_hash, refusal->call->key_hash, sizeof logged->key_hash);
        map_put(&logged_by_key, logged->key_hash, logged);
    }
    if (logged->version != refusal->version)
        log_fields("error", json_pack("{s:s,s:s}", "worker_id", worker_id, "worker", name), "%s",
                   refusal->error.detail);
    logged->version = refusal->version;
}

static void on_recorded(void *arg, const struct error *failure, const struct result *result)
{
    AUTO_FREE struct refusal *refusal = arg;
    const char *worker_id, *name;
    struct error err;
    if (failure) {
        key_cache_learn(refusal->call, failure);
        call_fail(refusal->call, failure);
    } else if (json_parse(result->body, "a worker", &err, "{s:s,s:s}", "id", &worker_id, "name", &name)) {
        call_fail(refusal->call, &err);
    } else {
        log_once(refusal, worker_id, name);
        call_fail(refusal->call, &refusal->error);
    }
    call_release(refusal->call);
}

bool worker_version_refuse(struct call *call, bool is_sync)
{
    int version = protocol_parse(http_header(call->http, PROTOCOL_HEADER));
    if (!protocol_differs(version)) {
        AUTO_FREE struct logged *logged = map_get(&logged_by_key, call->key_hash);
        if (logged)
            map_remove(&logged_by_key, logged->key_hash);
        return false;
    }
    struct refusal *refusal = xcalloc(sizeof *refusal);
    *refusal = (struct refusal){.call = call, .version = version};
    protocol_mismatch(&refusal->error, "the server", "the worker", version);
    call_hold(call);
    database_call("worker_sync", "worker_mismatch",
                  json_pack("{s:s,s:b,s:i,s:s}", "key_hash", call->key_hash, "is_sync", is_sync, "protocol",
                            version, "mismatch", refusal->error.detail),
                  NULL, 0, on_recorded, refusal);
    return true;
}
