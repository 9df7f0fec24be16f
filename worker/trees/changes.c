#include "worker/trees/changes.h"

#include "worker/trees/content.h"

#include <string.h>

bool changes_step(struct lockstep *step)
{
    step->path = NULL;
    for (size_t i = 0; i < step->count; i++) {
        step->entries[i] = step->at[i] < step->trees[i]->count ? &step->trees[i]->entries[step->at[i]] : NULL;
        if (step->entries[i] && (!step->path || strcmp(step->entries[i]->path, step->path) < 0))
            step->path = step->entries[i]->path;
    }
    for (size_t i = 0; i < step->count; i++) {
        if (step->entries[i] && !strcmp(step->entries[i]->path, step->path))
            step->at[i]++;
        else
            step->entries[i] = NULL;
    }
    return step->path;
}

static bool is_below(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return !length || (!strncmp(path, folder, length) && (!path[length] || path[length] == '/'));
}

/* Whether the entry is listed as a change. A folder is listed only if it is empty: otherwise its contents
 * imply it. */
static bool counts(const struct manifest *tree, const struct manifest_entry *entry, bool empty_folders)
{
    if (!entry || !manifest_is_listed(entry))
        return false;
    if (entry->kind != ENTRY_DIRECTORY || !empty_folders)
        return entry->kind != ENTRY_DIRECTORY;
    size_t length = strlen(entry->path);
    for (const struct manifest_entry *next = entry + 1;
         next < tree->entries + tree->count && !strncmp(next->path, entry->path, length); next++)
        if (next->path[length] == '/')
            return false;
    return true;
}

bool changes_next(struct lockstep *step, const char *below, bool empty_folders)
{
    while (changes_step(step)) {
        const struct manifest_entry **entries = step->entries;
        if (content_same(entries[0], entries[1]) || !is_below(step->path, below))
            continue;
        if (entries[0] && entries[1] && entries[0]->kind == ENTRY_DIRECTORY &&
            entries[1]->kind == ENTRY_DIRECTORY) {
            if (empty_folders && manifest_is_listed(entries[0]))
                return true;
            continue;
        }
        for (size_t i = 0; i < 2; i++)
            if (!counts(step->trees[i], entries[i], empty_folders))
                entries[i] = NULL;
        if (entries[0] || entries[1])
            return true;
    }
    return false;
}

static void describe_entry(json_t *item, const char *mode, const char *target,
                           const struct manifest_entry *entry)
{
    if (entry->kind == ENTRY_SYMLINK)
        manifest_set_name(item, target, entry->target);
    else
        json_object_set_new(item, mode, json_integer(entry->mode));
}

json_t *changes_describe(const struct change *change)
{
    const struct manifest_entry *old = change->old, *new = change->new, *shown = change_entry(change);
    json_t *item = json_object();
    manifest_set_name(item, "path", shown->path);
    json_object_set_new(item, "change", json_string(!old ? "added" : !new ? "deleted" : "modified"));
    json_object_set_new(item, "kind", json_string(manifest_kind_name(shown)));
    describe_entry(item, "mode", "symlink_target", shown);
    if (!old || !new)
        return item;
    if (old->kind != new->kind)
        json_object_set_new(item, "old_kind", json_string(manifest_kind_name(old)));
    if (old->kind != new->kind || old->mode != new->mode || old->kind == ENTRY_SYMLINK)
        describe_entry(item, "old_mode", "old_symlink_target", old);
    return item;
}

void changes_list(const struct manifest *old, const struct manifest *new, json_t *result)
{
    struct lockstep step = {.trees = {old, new}, .count = 2};
    json_t *items = json_array();
    size_t bytes = 0;
    while (changes_next(&step, "", true) && bytes < CHANGES_LIST_MAX) {
        json_t *item = changes_describe(&(struct change){step.entries[0], step.entries[1]});
        bytes += json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
        json_array_append_new(items, item);
    }
    json_object_update_new(result, json_pack("{s:o,s:b}", "items", items, "truncated", step.path != NULL));
}
