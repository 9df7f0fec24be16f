#include "server/api/shares/acting.h"

int acting_adopt(struct call *call, const json_t *found, struct error *err)
{
    const char *key_hash, *tenant_id;
    json_t *params;
    if (json_parse(found, "the share", err, "{s:s,s:s,s:o}", "key_hash", &key_hash, "tenant_id", &tenant_id,
                   "params", &params))
        return -1;
    snprintf(call->key_hash, sizeof call->key_hash, "%s", key_hash);
    snprintf(call->tenant_id, sizeof call->tenant_id, "%s", tenant_id);
    json_object_update(call->params, params);
    return 0;
}

char *acting_lane(const char *id)
{
    return xprintf(DATABASE_LANE_VISITORS ":%.4s", id);
}
