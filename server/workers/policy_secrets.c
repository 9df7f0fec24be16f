#include "server/workers/policy_secrets.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/memory.h"
#include "paddock/base/stored_secret.h"

static json_t *open_secret(const char *tenant_id, json_t *stored, struct error *err)
{
    struct stored_secret secret = {.tenant_id = tenant_id};
    const char *sealed;
    if (json_parse(stored, "a secret", err, "{s:s,s:s,s:s}", "name", &secret.name, "subject", &secret.subject,
                   "sealed", &sealed))
        return NULL;
    AUTO_FREE char *value = stored_secret_open(&secret, sealed, err);
    if (!value)
        return NULL;
    json_t *opened = must(json_copy(stored));
    json_object_del(opened, "subject");
    json_object_del(opened, "sealed");
    json_object_set_new(opened, "value", json_string(value));
    return opened;
}

/* The policy itself stays sealed, since the cache of descriptions may hold it. */
static json_t *open_policy(json_t *policy)
{
    json_t *copy = must(json_copy(policy)), *secrets = must(json_array()), *stored;
    struct error err;
    size_t i;
    json_array_foreach (json_get(policy, "secrets"), i, stored)
        if (json_array_append_new(secrets, open_secret(json_str(policy, "tenant_id"), stored, &err)))
            log_error("scope %s goes without its secret %s: %s", json_str(policy, "scope_id"),
                      json_str(stored, "name"), err.detail);
    json_object_set_new(copy, "secrets", secrets);
    return copy;
}

static size_t count_secrets(const json_t *policy)
{
    return json_array_size(json_get(policy, "secrets"));
}

bool policy_secrets_open_member(json_t *holder)
{
    size_t count = count_secrets(json_get(holder, "network"));
    if (count)
        json_object_set_new(holder, "network", open_policy(json_get(holder, "network")));
    return count_secrets(json_get(holder, "network")) == count;
}

void policy_secrets_open_list(json_t *policies)
{
    for (size_t i = 0; i < json_array_size(policies); i++)
        if (count_secrets(json_array_get(policies, i)))
            json_array_set_new(policies, i, open_policy(json_array_get(policies, i)));
}
