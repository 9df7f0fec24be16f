/* An E2B snapshot is one version of a private template, and has its id. */
#include "server/adapters/e2b/adapter.h"

#define UNNAMED "e2b-snapshot"

/* NULL for a fork's temporary template. */
static json_t *describe(const struct call *call, const json_t *template)
{
    if (json_get(template, "expires_at"))
        return NULL;
    return json_pack("{s:s,s:[s*]}", "snapshotID", json_str(template, "id"), "names",
                     json_is(template, "name", UNNAMED) ? NULL : json_str(template, "name"));
}

static void on_created(struct call *call, const struct error *err, json_t *template)
{
    if (e2b_failed(call, err))
        return;
    json_auto_t *snapshot = describe(call, template);
    call_reply(call, 201, snapshot);
}

void e2b_snapshot_create(struct call *call)
{
    if (!e2b_asks_for(json_get(call->body, "name")))
        json_object_set_new(call->body, "name", json_string(UNNAMED));
    e2b_shorten_template(call->body, "name");
    e2b_sub(call, "template_create", NULL,
            json_pack("{s:O*,s:O,s:b}", "name", json_get(call->body, "name"), "from_scope",
                      json_get(call->params, "scope"), "private", true),
            on_created);
}

static void on_listed(struct call *call, const struct error *err, json_t *page)
{
    if (!e2b_failed(call, err))
        e2b_reply_page(call, page, describe);
}

void e2b_snapshot_list(struct call *call)
{
    json_auto_t *query = e2b_query(call);
    const char *sandbox = json_text(query, "sandboxID");
    e2b_shorten_template(query, "name");
    e2b_sub(call, "template_list",
            json_pack("{s:b,s:o*,s:O*,s:O*,s:O*}", "private", true, "from_scope",
                      sandbox ? e2b_scope_id(sandbox) : NULL, "name", json_get(query, "name"), "limit",
                      json_get(query, "limit"), "after", json_get(query, "nextToken")),
            NULL, on_listed);
}

void e2b_snapshot_delete(struct call *call)
{
    /* E2B's route for removing tags has this path. */
    if (json_is(call->params, "name", "tags")) {
        call_refuse(call, "unimplemented",
                    "Paddock's templates have versions, not tags. See `paddock template`.");
        return;
    }
    e2b_shorten_template(call->params, "name");
    e2b_sub(call, "template_delete", json_pack("{s:O}", "template", json_get(call->params, "name")), NULL,
            e2b_reply_done);
}
