#include "worker/sandbox/description.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <stdint.h>
#include <string.h>

#define WHAT "the sandbox's description"
#define CPUS_MAX 1e6

static int malformed(const char *member, struct error *err)
{
    return fail(err, "internal", WHAT " is malformed: %s is not valid", member);
}

static bool is_amount(json_int_t value)
{
    return value >= 1 && value <= INT32_MAX;
}

static int parse_limits(const json_t *source, struct limits *limits, struct error *err)
{
    if (json_parse(source, WHAT, err, "{s:F,s:I,s:I,s:I}", "cpus", &limits->cpus, "memory_mb",
                   &limits->memory_mb, "pids", &limits->pids, "disk_mb", &limits->disk_mb))
        return -1;
    bool valid = limits->cpus > 0 && limits->cpus <= CPUS_MAX && is_amount(limits->memory_mb) &&
                 is_amount(limits->pids) && is_amount(limits->disk_mb);
    return valid ? 0 : malformed("limits", err);
}

static int parse_memories(const json_t *source, struct memories *memories, struct error *err)
{
    if (json_is_null(source))
        return 0;
    if (json_parse(source, WHAT, err, "{s:s,s:I}", "id", &memories->id, "size_mb", &memories->size_mb))
        return -1;
    return id_valid(memories->id) && is_amount(memories->size_mb) ? 0 : malformed("memories", err);
}

static bool has_only_strings(json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (!json_is_string(value))
            return false;
    return json_is_object(object);
}

static int parse(json_t *source, struct description *into, struct error *err)
{
    const char *image, *profile;
    json_t *limits, *memories, *base, *skills, *network;
    int has_disk;
    if (json_parse(source, WHAT, err, "{s:s,s:s,s:I,s:I,s:I,s:b,s:s,s:s,s:o,s:o,s:o,s:o,s:o,s:o}", "scope_id",
                   &into->scope_id, "tenant_id", &into->tenant_id, "generation", &into->generation,
                   "stale_generation", &into->stale_generation, "as_of", &into->as_of, "has_disk", &has_disk,
                   "image", &image, "profile", &profile, "limits", &limits, "memories", &memories, "base",
                   &base, "skills", &skills, "env", &into->env, "network", &network))
        return -1;
    into->has_disk = has_disk;
    into->has_services = json_flag(source, "has_services");
    into->strict = !strcmp(profile, "strict");
    into->sudo = json_flag(source, "sudo");
    into->base = json_string_value(base);
    into->template = json_text(source, "template");
    if (!id_valid(into->scope_id) || !id_valid(into->tenant_id))
        return malformed("an id", err);
    if (snprintf(into->image, sizeof into->image, "%s", image) != IMAGE_DIGEST_SIZE - 1)
        return malformed("image", err);
    if (!into->strict && strcmp(profile, "standard") != 0)
        return malformed("profile", err);
    if (!into->base && !json_is_null(base))
        return malformed("base", err);
    if (!has_only_strings(into->env))
        return malformed("env", err);
    if (parse_limits(limits, &into->limits, err) || parse_memories(memories, &into->memories, err) ||
        skill_list_parse(skills, &into->skills, err))
        return -1;
    snprintf(into->kind, sizeof into->kind, "%s %s %.17g %lld %lld %lld", into->image, profile,
             into->limits.cpus, into->limits.memory_mb, into->limits.pids, into->limits.disk_mb);
    return (into->network = policy_parse(network, loop_now(), err)) ? 0 : -1;
}

struct description *description_parse(json_t *source, struct error *err)
{
    AUTO_DESCRIPTION struct description *description = description_hold(xcalloc(sizeof *description));
    description->source = json_incref(source);
    return parse(source, description, err) ? NULL : TAKE(description);
}

struct description *description_of_blank(const struct description *like)
{
    struct description *blank = xcalloc(sizeof *blank);
    json_t *trees = json_pack("{s:s*,s:s*}", "base", like->base, "template", like->template);
    *blank = (struct description){.source = trees,
                                  .strict = like->strict,
                                  .limits = like->limits,
                                  .memories.later = like->memories.id,
                                  .base = json_text(trees, "base"),
                                  .template = json_text(trees, "template"),
                                  .skills = skill_list_empty()};
    memcpy(blank->image, like->image, sizeof blank->image);
    memcpy(blank->kind, like->kind, sizeof blank->kind);
    return description_hold(blank);
}

static bool is_same_tree(const char *one, const char *other)
{
    return one && other ? !strcmp(one, other) : one == other;
}

bool description_fits(const struct description *blank, const struct description *wanted)
{
    return !strcmp(blank->kind, wanted->kind) && blank->memories.later == (wanted->memories.id != NULL) &&
           is_same_tree(blank->base, wanted->base) && is_same_tree(blank->template, wanted->template);
}

struct description *description_hold(struct description *description)
{
    description->holders++;
    return description;
}

void description_release(struct description *description)
{
    if (!description || --description->holders)
        return;
    policy_free(description->network);
    skill_list_clear(&description->skills);
    json_decref(description->source);
    free(description);
}

void description_release_local(struct description **description)
{
    description_release(*description);
}
