#include "worker/runtime/skill_list.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <string.h>

static struct skill_list make(json_t *source)
{
    size_t count = json_array_size(source);
    return (struct skill_list){json_incref(source), xcalloc((count + 1) * sizeof(struct skill)), count};
}

static int parse_skill(const json_t *source, struct skill *skill, struct error *err)
{
    skill->folder = "";
    if (json_parse(source, "a skill", err, "{s:s,s:s,s?s}", "name", &skill->name, "digest", &skill->digest,
                   "folder", &skill->folder))
        return -1;
    if (strchr(skill->folder, '/') || !strcmp(skill->folder, ".."))
        return fail(err, "internal", "a skill's folder is not a file name");
    if (!*skill->name || strchr(skill->name, '/') || !strcmp(skill->name, ".") || !strcmp(skill->name, ".."))
        return fail(err, "internal", "a skill's name is not a file name");
    if (strchr(skill->digest, '/'))
        return fail(err, "internal", "a skill's digest is not a file name");
    return 0;
}

int skill_list_parse(json_t *source, struct skill_list *list, struct error *err)
{
    *list = (struct skill_list){0};
    if (!json_is_array(source))
        return fail(err, "internal", "the skills are not a list");
    *list = make(source);
    for (size_t i = 0; i < list->count; i++) {
        if (parse_skill(json_array_get(source, i), &list->items[i], err)) {
            skill_list_clear(list);
            return -1;
        }
    }
    return 0;
}

struct skill_list skill_list_empty(void)
{
    json_auto_t *source = json_array();
    return make(source);
}

void skill_list_clear(struct skill_list *list)
{
    json_decref(list->source);
    free(list->items);
    *list = (struct skill_list){0};
}

bool skill_list_equal(const struct skill_list *a, const struct skill_list *b)
{
    return json_equal(a->source, b->source);
}

const struct skill *skill_list_find(const struct skill_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i].name, name))
            return &list->items[i];
    return NULL;
}
