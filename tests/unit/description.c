/* A sandbox's description is taken whole, or not at all. */
/* Links: worker/sandbox/description.c worker/runtime/skill_list.c */
/* Links: worker/network/policy.c */
/* Links: worker/network/request_rules.c worker/network/secrets.c */
#include "worker/sandbox/description.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "tap.h"

#define SCOPE "0d3c5f0e-7a1b-4c2d-8e3f-9a4b5c6d7e8f"
#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* With ' for ", to be readable. */
static json_t *load(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return must(json_loads(copy, JSON_DECODE_ANY, NULL));
}

static json_t *whole(void)
{
    return load("{'scope_id': '" SCOPE "', 'generation': 3, 'stale_generation': 1, 'as_of': 7,"
                " 'tenant_id': '" SCOPE "',"
                " 'has_disk': true, 'image': '" DIGEST "', 'profile': 'strict', 'base': 'tree',"
                " 'limits': {'cpus': 0.5, 'memory_mb': 64, 'pids': 32, 'disk_mb': 100},"
                " 'memories': {'id': '" SCOPE "', 'size_mb': 16}, 'env': {'A': 'b'},"
                " 'skills': [{'name': 'pdf', 'digest': 'abc'}],"
                " 'network': {'scope_id': '" SCOPE "', 'tenant': 'acme', 'tenant_id': '" SCOPE "',"
                "  'revision': 1, 'mode': 'none', 'allow': [], 'deny': [], 'approval': 'prompt',"
                "  'hold_seconds': 60, 'grants': [], 'pending': []}}");
}

/* Takes the value; NULL removes the member. */
static struct description *parse_with(const char *member, json_t *value, struct error *err)
{
    json_auto_t *source = whole();
    if (value)
        json_object_set_new(source, member, value);
    else
        json_object_del(source, member);
    return description_parse(source, err);
}

static bool is_refused(const char *member, json_t *value)
{
    struct error err;
    AUTO_DESCRIPTION struct description *parsed = parse_with(member, value, &err);
    return !parsed;
}

static void test_whole(void)
{
    struct error err = {0};
    AUTO_DESCRIPTION struct description *parsed = parse_with("added_later", json_true(), &err);
    if (!ok(parsed, "a whole one parses %s", err.detail))
        return;
    is_str(parsed->scope_id, SCOPE, "its scope");
    is_str(parsed->image, DIGEST, "its image");
    ok(parsed->generation == 3 && parsed->stale_generation == 1 && parsed->as_of == 7, "its numbers");
    ok(parsed->strict && parsed->has_disk, "its switches");
    ok(parsed->limits.cpus == 0.5 && parsed->limits.memory_mb == 64 && parsed->limits.pids == 32 &&
           parsed->limits.disk_mb == 100,
       "its limits");
    is_int(parsed->memories.size_mb, 16, "its memories");
    is_str(parsed->base, "tree", "its base");
    is_str(skill_list_find(&parsed->skills, "pdf")->digest, "abc", "its skills");

    AUTO_DESCRIPTION struct description *blank = description_of_blank(parsed);
    AUTO_DESCRIPTION struct description *other = parse_with("profile", json_string("standard"), &err);
    ok(!blank->scope_id && !blank->env && !blank->network && !blank->memories.id && !blank->skills.count,
       "a blank has nothing of the scope");
    ok(!strcmp(blank->kind, parsed->kind) && strcmp(blank->kind, other->kind) != 0, "and is of its kind");
}

static void test_every_member(void)
{
    json_auto_t *source = whole();
    const char *member;
    json_t *value;
    json_object_foreach (source, member, value) {
        bool nullable = !strcmp(member, "base") || !strcmp(member, "memories");
        ok(is_refused(member, NULL), "%s is needed", member);
        ok(is_refused(member, json_is_integer(value) ? json_string("1") : json_integer(1)), "%s has a type",
           member);
        is_int(is_refused(member, json_null()), !nullable, "%s as null", member);
    }
}

int main(void)
{
    static const char *const wrong[][2] = {
        {"scope_id", "'../../etc'"},
        {"image", "'sha256:00'"},
        {"profile", "'Strict'"},
        {"env", "{'A': 1}"},
        {"limits", "{'cpus': 1, 'memory_mb': 64, 'pids': 32}"},
        {"limits", "{'cpus': 0, 'memory_mb': 64, 'pids': 32, 'disk_mb': 100}"},
        {"limits", "{'cpus': 1, 'memory_mb': -1, 'pids': 32, 'disk_mb': 100}"},
        {"memories", "{'id': '../disks/x', 'size_mb': 16}"},
        {"skills", "[{'name': '..', 'digest': 'abc'}]"},
        {"skills", "[{'name': 'a/b', 'digest': 'abc'}]"},
        {"skills", "[{'name': 'pdf', 'digest': '../abc'}]"},
        {"skills", "[{'name': 'pdf'}]"},
        {"network", "{}"},
    };
    test_whole();
    test_every_member();
    for (size_t i = 0; i < COUNT(wrong); i++)
        ok(is_refused(wrong[i][0], load(wrong[i][1])), "%s cannot be %s", wrong[i][0], wrong[i][1]);
    return tap_done();
}
