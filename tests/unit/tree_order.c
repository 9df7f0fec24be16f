/* A snapshot job's order: every member of every kind is required, with its type. */
/* Links: worker/trees/tree_order.c */
#include "worker/trees/tree_order.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "tests/unit/tap.h"

#define ID "11111111-2222-4333-8444-555555555555"
#define COMMON                                                                                               \
    "\"tenant_id\":\"" ID "\",\"job_id\":\"" ID "\",\"scope_id\":\"" ID                                      \
    "\",\"image\":\"sha256:0\",\"root\":\"/workspace\",\"base\":null,"                                       \
    "\"limits\":{\"disk_mb\":64},\"seconds\":9,\"stale_generation\":0,"

static const struct {
    const char *members;
    enum tree_order_kind kind;
    bool rewrites;
} cases[] = {
    {"\"kind\":\"snapshot\",\"strict\":true,\"config_revision\":\"c\",\"grant_revision\":\"g\"",
     TREE_SNAPSHOT, false},
    {"\"kind\":\"capture\"", TREE_CAPTURE, false},
    {"\"kind\":\"changes\",\"tree\":\"t\",\"patch\":false", TREE_CHANGES, false},
    {"\"kind\":\"restore\",\"tree\":\"t\",\"snapshot_id\":\"s\"", TREE_RESTORE, true},
    {"\"kind\":\"merge\",\"dry_run\":true", TREE_MERGE, false},
    {"\"kind\":\"merge\",\"dry_run\":false", TREE_MERGE, true},
};

/* Takes `value`; NULL removes the member. */
static bool is_refused_with(json_t *message, const char *name, json_t *value)
{
    struct tree_order order;
    struct error err;
    json_auto_t *changed = json_copy(message);
    json_object_del(changed, name);
    if (value)
        json_object_set_new(changed, name, value);
    return tree_order_parse(changed, &order, &err);
}

int main(void)
{
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = xprintf("{" COMMON "%s}", cases[i].members);
        json_auto_t *message = json_loads(text, 0, NULL);
        struct tree_order order;
        struct error err;
        const char *name;
        json_t *value;
        ok(!tree_order_parse(message, &order, &err) && order.kind == cases[i].kind && !order.base &&
               order.disk_mb == 64 && tree_order_rewrites(&order) == cases[i].rewrites,
           "%s", cases[i].members);
        json_object_foreach (message, name, value) {
            ok(is_refused_with(message, name, NULL), "without %s", name);
            ok(is_refused_with(message, name, json_array()), "with a mistyped %s", name);
        }
        ok(is_refused_with(message, "kind", json_string("other")), "with an unknown kind");
        ok(is_refused_with(message, "scope_id", json_string("../other")),
           "with a scope's id that is no UUID");
    }
    return tap_done();
}
