#include "server/workers/description_cache.h"

#include <string.h>
#include <zlib.h>

#define DESCRIPTION_MAX (8 * KIB)

static struct description slots[2048];

static struct description *slot_of(const struct call *call)
{
    const char *scope = json_str(call->params, "scope");
    uLong sum = crc32(crc32(0, (const Bytef *)call->tenant_id, ID_SIZE), (const Bytef *)scope, strlen(scope));
    return &slots[sum % COUNT(slots)];
}

struct description description_cache_find(const struct call *call)
{
    const struct description *slot = slot_of(call);
    return (struct description){json_incref(slot->stamp), json_incref(slot->sandbox)};
}

void description_cache_release(struct description *description)
{
    json_decref(TAKE(description->stamp));
    json_decref(TAKE(description->sandbox));
}

/* A description with a temporary grant is not cached, since its count of seconds left would soon be wrong. */
static bool may_keep(const json_t *sandbox)
{
    size_t i;
    json_t *grant;
    json_array_foreach (json_get(json_get(sandbox, "network"), "grants"), i, grant)
        if (json_get(grant, "seconds_left"))
            return false;
    return json_dumpb(sandbox, NULL, 0, JSON_COMPACT) <= DESCRIPTION_MAX;
}

void description_cache_put(const struct call *call, const char *stamp, json_t *sandbox)
{
    struct description *slot = slot_of(call);
    description_cache_release(slot);
    if (may_keep(sandbox))
        *slot = (struct description){json_string(stamp), json_incref(sandbox)};
}

void description_cache_close(void)
{
    for (size_t i = 0; i < COUNT(slots); i++)
        description_cache_release(&slots[i]);
}
