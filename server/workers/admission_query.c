#include "server/workers/admission_query.h"

#include "paddock/base/variables.h"
#include "server/call/call_query.h"
#include "server/workers/description_cache.h"
#include "server/workers/policy_secrets.h"

struct pending {
    struct call *call;
    const struct admission_steps *steps;
    struct description cached; /* held here, since the cache may drop it before the answer comes */
};

static const struct error sealed_otherwise = {
    "internal", "A secret of the scope does not open: PADDOCK_SEALING_KEY is not the key that sealed it."};

static void give_up(const struct pending *pending, const struct error *err, const char *reason)
{
    call_fail(pending->call, err);
    if (pending->steps->on_unusable)
        pending->steps->on_unusable(pending->call, reason);
}

static void admit(const struct pending *pending, const struct result *result)
{
    struct call *call = pending->call;
    struct admission admission;
    struct error err;
    if (admission_parse(result->more, pending->cached.sandbox, &admission, &err)) {
        give_up(pending, &err, "The server could not read the database's answer.");
        return;
    }
    if (admission.stamp)
        description_cache_put(call, admission.stamp, admission.sandbox);
    /* The cache's description stays sealed. */
    json_auto_t *own = must(json_copy(admission.sandbox));
    json_object_set_new(own, "env", json_copy(json_get(own, "env")));
    json_object_set_new(own, "as_of", json_integer(admission.as_of));
    admission.sandbox = own;
    if (variables_open(call->tenant_id, json_get(own, "env"), &err))
        give_up(pending, &err, "The scope's variables could not be unsealed.");
    else if (!policy_secrets_open_member(own))
        give_up(pending, &sealed_otherwise, "The scope's secrets could not be unsealed.");
    else
        pending->steps->on_admitted(call, &admission, result);
}

static void on_done(void *arg, const struct result *result)
{
    AUTO_FREE struct pending *pending = arg;
    if (result && result->replayed && pending->steps->on_replayed)
        pending->steps->on_replayed(pending->call, result);
    else if (result)
        admit(pending, result);
    description_cache_release(&pending->cached);
}

void admission_query(struct call *call, json_t *body, const struct admission_steps *steps)
{
    struct pending *pending = xcalloc(sizeof *pending);
    *pending = (struct pending){call, steps, description_cache_find(call)};
    call_query_with(call, body, json_string_value(pending->cached.stamp), on_done, pending);
}
