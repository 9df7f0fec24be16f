#include "worker/trees/tree_order.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"

#include <string.h>

#define WHAT "a snapshot job's order"

/* The member must be there, as a string or null. */
static int parse_nullable(const json_t *message, const char *name, const char **text, struct error *err)
{
    return json_is_null(json_object_get(message, name)) ? 0
                                                        : json_parse(message, WHAT, err, "{s:s}", name, text);
}

static int parse_flag(const json_t *message, const char *name, bool *flag, struct error *err)
{
    int value = 0;
    int failed = json_parse(message, WHAT, err, "{s:b}", name, &value);
    *flag = value;
    return failed;
}

static int parse_comparison(const json_t *message, struct comparison_order *order, struct error *err)
{
    int gitignore = 0;
    order->path = "";
    int failed = json_parse(message, WHAT, err, "{s?s,s?o,s?o,s?b,s?I,s?I,s?o}", "path", &order->path,
                            "path_base64", &order->path_base64, "exclude", &order->exclude, "gitignore",
                            &gitignore, "fold", &order->fold, "limit", &order->limit, "after", &order->after);
    order->gitignore = gitignore;
    return failed ? -1 : parse_flag(message, "patch", &order->patch, err);
}

static int parse_kind(const json_t *message, const char *kind, struct tree_order *order, struct error *err)
{
    bool failed = false;
    if (!strcmp(kind, "snapshot")) {
        order->kind = TREE_SNAPSHOT;
        failed = parse_flag(message, "strict", &order->strict, err) ||
                 json_parse(message, WHAT, err, "{s:s,s:s}", "config_revision", &order->config_revision,
                            "grant_revision", &order->grant_revision);
    } else if (!strcmp(kind, "capture")) {
        order->kind = TREE_CAPTURE;
    } else if (!strcmp(kind, "changes")) {
        order->kind = TREE_CHANGES;
        failed = json_parse(message, WHAT, err, "{s:s}", "tree", &order->tree) ||
                 parse_comparison(message, &order->comparison, err);
    } else if (!strcmp(kind, "restore")) {
        order->kind = TREE_RESTORE;
        failed = json_parse(message, WHAT, err, "{s:s,s:s}", "tree", &order->tree, "snapshot_id",
                            &order->snapshot_id);
    } else if (!strcmp(kind, "merge")) {
        order->kind = TREE_MERGE;
        failed = parse_flag(message, "dry_run", &order->dry_run, err);
    } else {
        return fail(err, "invalid_request", "A worker has no such kind of snapshot job.");
    }
    return failed ? -1 : 0;
}

int tree_order_parse(const json_t *message, struct tree_order *order, struct error *err)
{
    const char *kind;
    *order = (struct tree_order){0};
    if (json_parse(message, WHAT, err, "{s:s,s:s,s:s,s:s,s:s,s:s,s:{s:I},s:i,s:I}", "kind", &kind,
                   "tenant_id", &order->tenant_id, "job_id", &order->job_id, "scope_id", &order->scope_id,
                   "image", &order->image, "root", &order->root, "limits", "disk_mb", &order->disk_mb,
                   "seconds", &order->seconds, "stale_generation", &order->stale_generation) ||
        parse_nullable(message, "base", &order->base, err))
        return -1;
    if (!id_valid(order->job_id) || !id_valid(order->tenant_id) || !id_valid(order->scope_id))
        return fail(err, "invalid_request", "One of the job's ids is not a UUID.");
    return parse_kind(message, kind, order, err);
}

bool tree_order_rewrites(const struct tree_order *order)
{
    return order->kind == TREE_RESTORE || (order->kind == TREE_MERGE && !order->dry_run);
}
