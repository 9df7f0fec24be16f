#include "server/api/skills.h"

#include "paddock/skill/skill_tar.h"
#include "server/call/call_offload.h"
#include "server/call/call_query.h"

struct upload {
    const void *tar;
    size_t size;
    off_t room;
};

static int measure(void *context, struct error *err)
{
    struct upload *upload = context;
    return skill_tar_measure(upload->tar, upload->size, &upload->room, err);
}

static void on_measured(struct call *call)
{
    json_object_set_new(call->body, "unpacked_size", json_integer(CALL_CONTEXT(call, struct upload)->room));
    call_query(call, call_reply_result);
}

static void on_allowed(struct call *call, const struct result *result)
{
    struct upload *upload = CALL_CONTEXT_NEW(call, struct upload, NULL);
    upload->size = evbuffer_get_length(call->data);
    upload->tar = evbuffer_pullup(call->data, -1);
    call_offload(call, OFFLOAD_COMPUTE, measure, on_measured);
}

/* A small tar can take long to read, so the caller's right and the rate limit are checked first. */
void skills_put(struct call *call)
{
    call_query_ahead(call, "skill_may_put", on_allowed);
}
