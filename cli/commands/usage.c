/* `paddock usage` and `paddock scope metrics`. */
#include "cli/commands/verbs.h"
#include "cli/terminal/output.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

static int print_items(const struct resource_call *call, json_t *items, const char *columns)
{
    json_auto_t *page = json_pack("{s:O}", "items", items);
    if (call->session.json)
        output_json(page, false);
    else
        output_table(items, columns);
    return 0;
}

static int list_usage(struct resource_call *call, struct error *err)
{
    static const char *const keys[] = {"scope_id", "subject", "hour", "day", ""};
    json_auto_t *items = client_list(&call->session.client, call->path, 0, err);
    size_t key = 0;
    while (*keys[key] && !json_object_get(json_array_get(items, 0), keys[key]))
        key++;
    AUTO_FREE char *columns =
        xprintf("%s%scpu_seconds memory_mb_seconds sandbox_seconds stored_bytes bytes_sent "
                "bytes_received commands memory_kills",
                keys[key], *keys[key] ? " " : "");
    return items ? print_items(call, items, columns) : -1;
}

int usage_list_samples(struct resource_call *call, struct error *err)
{
    json_auto_t *page = client_call(&call->session.client, "GET", call->path, NULL, err);
    return page ? print_items(call, json_get(page, "items"),
                              "taken_at cpus_used memory_bytes processes disk_bytes")
                : -1;
}

const struct resource_verb verbs_usage[] = {
    {"list", "Add up what sandboxes have used, over whole UTC hours", "GET", "/v1/usage",
     FIELDS({"group-by", "?group_by", "WORD", "a row for each subject, scope, hour or day"},
            {"from", "?from", "TIME", "as 2030-01-31T12:00:00Z; 30 days before the end if absent"},
            {"to", "?to", "TIME", "the end; now if absent"}, FIELD_OF_SUBJECT, FIELD_OF_SCOPE),
     .run = list_usage},
    {0},
};
