#include "server/api/skills.h"

#include "paddock/base/json.h"
#include "paddock/skill/skill_tar.h"
#include "server/call/call_offload.h"
#include "server/call/call_query.h"

struct upload {
    const void *tar;
    size_t size;
    const char *name;
    struct skill_tar_facts facts;
};

static int measure(void *context, struct error *err)
{
    struct upload *upload = context;
    return skill_tar_inspect(upload->tar, upload->size, upload->name, &upload->facts, err);
}

static void on_measured(struct call *call)
{
    const struct skill_tar_facts *facts = &CALL_CONTEXT(call, struct upload)->facts;
    json_object_set_new(call->body, "unpacked_size", json_integer(facts->room));
    /* If the folder's name is not UTF-8, json_string gives NULL. The skill then keeps that folder as part of
     * its paths. */
    json_object_set_new(call->body, "folder", *facts->folder ? json_string(facts->folder) : NULL);
    call_query(call, call_reply_result);
}

static void on_allowed(struct call *call, const struct result *result)
{
    struct upload *upload = CALL_CONTEXT_NEW(call, struct upload, NULL);
    upload->name = json_str(call->params, "name");
    upload->size = evbuffer_get_length(call->data);
    upload->tar = evbuffer_pullup(call->data, -1);
    call_offload(call, OFFLOAD_COMPUTE, measure, on_measured);
}

/* A small tar can take long to read, so the caller's right and the rate limit are checked first. */
void skills_put(struct call *call)
{
    call_query_ahead(call, "skill_may_put", on_allowed);
}
