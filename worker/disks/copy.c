#include "worker/disks/copy.h"

#include "paddock/base/map.h"
#include "worker/disks/stamp.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct map by_id;

struct copy *copy_get(const char *kind, const char *id, const char *tenant_id)
{
    bool is_memories = !strcmp(kind, "memories");
    if (!id_valid(id) || (!is_memories && strcmp(kind, "disks") != 0))
        return NULL;
    struct copy *copy = map_get(&by_id, id);
    if (!copy) {
        copy = xcalloc(sizeof *copy);
        copy->kind = is_memories ? "memories" : "disks";
        memcpy(copy->id, id, ID_SIZE);
        TAILQ_INIT(&copy->users);
        map_put(&by_id, copy->id, copy);
    }
    if (id_valid(tenant_id))
        memcpy(copy->tenant_id, tenant_id, ID_SIZE);
    return copy_keep(copy);
}

struct copy *copy_keep(struct copy *copy)
{
    copy->references++;
    return copy;
}

void copy_release(struct copy *copy)
{
    if (!copy || --copy->references)
        return;
    map_remove(&by_id, copy->id);
    json_decref(copy->fetch);
    free(copy);
}

void copy_reset(struct copy *copy)
{
    copy->open = false;
    copy->confirmed = 0;
    json_decref(TAKE(copy->fetch));
}

/* One that cannot be looked at is not taken for lost. */
bool copy_has_file(const struct copy *copy)
{
    return !access(COPY_PATH(copy), F_OK) || errno != ENOENT;
}

json_t *copy_describe_file(const struct copy *copy, json_t *members)
{
    json_int_t stamp = stamp_read(COPY_PATH(copy));
    json_object_update_new(members, json_pack("{s:b,s:o*}", "has_file", copy_has_file(copy), "stamp",
                                              stamp < 0 ? NULL : json_integer(stamp)));
    return members;
}

json_t *copy_request(const struct copy *copy, const char *op, json_t *members)
{
    json_object_update_new(
        members, json_pack("{s:s,s:s,s:s}", "op", op, "scope_id", copy->id, "tenant_id", copy->tenant_id));
    return members;
}
