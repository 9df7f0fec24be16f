/* The database keeps no secret of a share, so its URL is added to the record here. */
#include "server/api/shares/shares.h"

#include "server/api/shares/share_url.h"
#include "server/call/call_query.h"

static void add_url(const struct call *call, json_t *record)
{
    const char *id = json_str(record, "id"), *path = json_text(record, "path");
    if (!json_text(record, "url"))
        return;
    AUTO_FREE char *url = path ? share_url_of_link(call->http, id, path)
                               : share_url_of_preview(call->http, id, json_flag(record, "public"));
    json_object_set_new(record, "url", url ? json_string(url) : json_null());
}

static void on_result(struct call *call, const struct result *result)
{
    size_t i;
    json_t *item;
    add_url(call, result->body);
    json_array_foreach (json_get(result->body, "items"), i, item)
        add_url(call, item);
    call_reply_result(call, result);
}

void shares_show(struct call *call)
{
    call_query(call, on_result);
}

/* Only a caller who may make a preview is told what the server lacks. */
static void on_checked(struct call *call, const struct result *result)
{
    call_fail(call, &share_url_no_domain);
}

void shares_create_preview(struct call *call)
{
    if (share_url_has_domain())
        shares_show(call);
    else
        call_query_recheck(call, false, on_checked);
}
