#include "server/workers/description_cache.h"

#include <string.h>
#include <zlib.h>

#define DESCRIPTION_MAX (8 * KIB)

static json_t *slots[2048];

static json_t **slot_of(const struct call *call)
{
    const char *scope = json_str(call->params, "scope");
    uLong sum = crc32(crc32(0, (const Bytef *)call->tenant_id, ID_SIZE), (const Bytef *)scope, strlen(scope));
    return &slots[sum % COUNT(slots)];
}

json_t *description_cache_find(const struct call *call)
{
    return call->route->flags & ROUTE_OWNED ? json_incref(*slot_of(call)) : NULL;
}

/* The time that a grant has left is out of date at once. */
static bool may_keep(const json_t *sandbox)
{
    size_t i;
    json_t *grant;
    json_array_foreach (json_get(json_get(sandbox, "network"), "grants"), i, grant)
        if (json_get(grant, "seconds_left"))
            return false;
    return json_dumpb(sandbox, NULL, 0, JSON_COMPACT) <= DESCRIPTION_MAX;
}

void description_cache_complete(const struct call *call, const json_t *kept, json_t *more)
{
    if (!json_get(more, "as_of"))
        return;
    json_t *fresh = json_get(more, "sandbox");
    if (fresh) {
        json_t **slot = slot_of(call);
        json_decref(*slot);
        *slot = may_keep(fresh) ? json_pack("{s:O,s:O}", "stamp", json_get(more, "stamp"), "sandbox", fresh)
                                : NULL;
    }
    json_t *own = must(json_copy(fresh ? fresh : json_get(kept, "sandbox")));
    json_object_set_new(own, "env", json_copy(json_get(own, "env")));
    json_object_set(own, "as_of", json_get(more, "as_of"));
    json_object_set_new(more, "sandbox", own);
}

void description_cache_close(void)
{
    for (size_t i = 0; i < COUNT(slots); i++)
        json_decref(TAKE(slots[i]));
}
