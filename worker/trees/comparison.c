#include "worker/trees/comparison.h"

#include "worker/trees/ignore.h"
#include "worker/trees/patch.h"

#include <string.h>

/* The changes that are wanted, in the order of their paths. */
struct selection {
    struct change *changes;
    size_t count, excluded;
};

/* An item of the list: one change, or all those in a folder. */
struct row {
    size_t first, count;
    size_t folder_length; /* of the folder's path, if it is folded */
};

static char *decode_path(const json_t *encoded, const char *name, struct error *err)
{
    size_t size;
    AUTO_FREE char *path = json_unbase64(encoded, &size);
    if (path && strlen(path) == size)
        return TAKE(path);
    fail(err, "invalid_request", "\"%s\" is not one that a list of changes gave.", name);
    return NULL;
}

/* The path to keep to, made relative to the root from how people write it. To be freed. */
static char *wanted_path(const struct tree_order *order, struct error *err)
{
    const struct comparison_order *wanted = &order->comparison;
    AUTO_FREE char *path =
        wanted->path_base64 ? decode_path(wanted->path_base64, "path_base64", err) : xstrdup(wanted->path);
    const char *given = path;
    size_t length = strlen(order->root);
    if (!path)
        return NULL;
    if (!strncmp(given, order->root, length) && (!given[length] || given[length] == '/'))
        given += length;
    while (*given == '/' || (*given == '.' && (!given[1] || given[1] == '/')))
        given++;
    for (length = strlen(given); length && given[length - 1] == '/';)
        length--;
    return must(strndup(given, length));
}

/* As the lines of a .gitignore, in which a pattern that starts with "./" would match nothing, and one that
 * starts with "#" would be a comment. To be freed. */
static char *pattern_lines(const json_t *patterns, const char *root)
{
    char *lines = xstrdup("");
    size_t length = strlen(root);
    for (size_t i = 0; json_is_string(json_array_get(patterns, i)); i++) {
        AUTO_FREE char *before = lines;
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (!strncmp(pattern, "./", 2))
            pattern++;
        else if (!strncmp(pattern, root, length) && pattern[length] == '/')
            pattern += length;
        lines = xprintf("%s%s%s\n", before, *pattern == '#' ? "\\" : "", pattern);
    }
    return lines;
}

static int select_changes(struct tree_job *job, const struct tree_order *order, struct lockstep *step,
                          const struct capture *new, const char *below, struct selection *selection,
                          struct error *err)
{
    const struct comparison_order *wanted = &order->comparison;
    AUTO_FREE char *patterns = pattern_lines(wanted->exclude, order->root);
    AUTO_IGNORE struct ignore by_patterns = {.jail = {.job = job, .folder = VIEW_EMPTY},
                                             .patterns = patterns};
    AUTO_IGNORE struct ignore by_files = {.jail = {.job = job, .folder = VIEW_EMPTY}, .workspace = new};
    while (changes_next(step, below, !wanted->patch)) {
        struct change change = {step->entries[0], step->entries[1]};
        bool left_out = false, tracked = change.old && change.old->git == ENTRY_GIT_TRACKED;
        if (*patterns && ignore_check(&by_patterns, change_entry(&change), &left_out, err))
            return -1;
        if (wanted->gitignore && !left_out && !tracked &&
            ignore_check(&by_files, change_entry(&change), &left_out, err))
            return -1;
        if (left_out)
            selection->excluded++;
        else
            selection->changes[selection->count++] = change;
    }
    return 0;
}

static const char *path_at(const struct selection *selection, size_t index)
{
    return index < selection->count ? change_entry(&selection->changes[index])->path : "";
}

/* Gives the number of rows. A folder is folded when its last change is reached, so inner ones go first, and
 * one large folder does not fold those around it. No folder whose path has `spared` bytes or fewer is folded.
 */
static size_t make_rows(const struct selection *selection, size_t most, size_t spared, struct row *rows)
{
    size_t count = 0,
           starts[MANIFEST_PATH_MAX + 1] = {0}; /* by the length of an open folder's path: its first row */
    size_t open = 0;                            /* the bytes that this path shares with the last */
    for (size_t i = 0; i < selection->count; i++) {
        const char *path = path_at(selection, i), *next = path_at(selection, i + 1);
        size_t length = strlen(path), shared = 0;
        while (path[shared] && path[shared] == next[shared])
            shared++;
        for (size_t at = open; at < length; at++)
            starts[at] = count;
        rows[count++] = (struct row){.first = i, .count = 1};
        for (size_t at = length; most && at-- > shared;) {
            if (path[at] != '/' || at <= spared || count - starts[at] <= most)
                continue;
            struct row *row = &rows[starts[at]];
            *row = (struct row){.first = row->first, .count = i + 1 - row->first, .folder_length = at};
            count = starts[at] + 1;
        }
        open = shared;
    }
    return count;
}

static json_t *describe_row(const struct selection *selection, const struct row *row)
{
    if (!row->folder_length)
        return changes_describe(&selection->changes[row->first]);
    bool has_old = false, has_new = false;
    for (size_t i = row->first; i < row->first + row->count; i++) {
        has_old |= selection->changes[i].old != NULL;
        has_new |= selection->changes[i].new != NULL;
    }
    AUTO_FREE char *folder = must(strndup(path_at(selection, row->first), row->folder_length));
    json_t *item = json_pack("{s:s,s:s,s:I}", "change",
                             !has_old   ? "added"
                             : !has_new ? "deleted"
                                        : "modified",
                             "kind", "directory", "folded", (json_int_t)row->count);
    manifest_set_name(item, "path", folder);
    return item;
}

/* The cursor is the last path that a page covered, so it holds while the workspace changes. */
static int list_page(const struct selection *selection, const struct comparison_order *wanted,
                     const char *below, json_t *result, struct error *err)
{
    AUTO_FREE char *after = wanted->after ? decode_path(wanted->after, "after", err) : xstrdup("");
    if (!after)
        return -1;
    AUTO_FREE struct row *rows = xcalloc((selection->count + 1) * sizeof *rows);
    size_t count = make_rows(selection, wanted->fold, strlen(below), rows), at = 0, bytes = 0;
    size_t limit = wanted->limit ? (size_t)wanted->limit : SIZE_MAX;
    json_t *items = json_array();
    const char *reached = "";
    for (; at < count && json_array_size(items) < limit && bytes < CHANGES_LIST_MAX; at++) {
        reached = path_at(selection, rows[at].first + rows[at].count - 1);
        if (strcmp(reached, after) <= 0)
            continue;
        json_t *item = describe_row(selection, &rows[at]);
        bytes += json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
        json_array_append_new(items, item);
    }
    return json_object_update_new(
        result, json_pack("{s:o,s:b,s:o?,s:I,s:I}", "items", items, "truncated", at < count, "next",
                          at < count ? json_base64(reached, strlen(reached)) : NULL, "total",
                          (json_int_t)selection->count, "excluded", (json_int_t)selection->excluded));
}

int comparison_answer(struct tree_job *job, const struct tree_order *order, const struct manifest *old,
                      const struct capture *new, json_t *result, struct error *err)
{
    AUTO_FREE char *below = wanted_path(order, err);
    AUTO_FREE struct change *changes = xcalloc((old->count + new->manifest.count + 1) * sizeof *changes);
    struct selection selection = {.changes = changes};
    struct lockstep step = {.trees = {old, &new->manifest}, .count = 2};
    if (!below || select_changes(job, order, &step, new, below, &selection, err))
        return -1;
    return order->comparison.patch
               ? patch_write(job, order->tree, new->root, changes, selection.count, result, err)
               : list_page(&selection, &order->comparison, below, result, err);
}
