/* List, glob and grep: walks that send items until they have enough. */
#include "worker/guest/files/entry.h"
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/pattern.h"
#include "worker/guest/files/scan.h"
#include "worker/guest/files/walk.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define AUTO_SEARCH __attribute__((cleanup(search_clear)))
#define ITEMS_MAX 10000
#define ITEMS_SIZE_MAX (4 * MIB)

struct search {
    struct walk walk;
    json_int_t items_left, depth;
    size_t items_size;
    struct pattern wanted, excluded;
    bool include_dirs;
    struct scan *scan;
    const char *file; /* the one being scanned */
};

static void search_clear(struct search *search)
{
    pattern_clear(&search->wanted);
    pattern_clear(&search->excluded);
    scan_free_local(&search->scan);
}

static int add_glob(struct pattern *pattern, const json_t *glob, struct error *err)
{
    if (!json_is_string(glob) || strlen(json_string_value(glob)) != json_string_length(glob))
        return fail(err, "invalid_pattern", "A glob is text with no NUL byte.");
    return pattern_add(pattern, json_string_value(glob), err);
}

static int prepare(struct search *search, const json_t *request, json_int_t items_default, struct error *err)
{
    const json_t *exclude = json_get(request, "exclude");
    json_int_t asked = json_get(request, "max_results") ? json_int(request, "max_results") : items_default;
    search->walk.arg = search;
    search->items_left = asked < ITEMS_MAX ? asked : ITEMS_MAX;
    for (size_t i = 0; i < json_array_size(exclude); i++)
        if (add_glob(&search->excluded, json_array_get(exclude, i), err))
            return -1;
    return exclude ? 0 : pattern_add(&search->excluded, ".git", err);
}

/* Takes the item. A search stops only when it finds one item more than it may send, so `truncated` means that
 * more exist. */
static enum walk_step offer(struct search *search, json_t *item)
{
    search->items_size += json_dumpb(item, NULL, 0, JSON_COMPACT);
    if (search->items_left-- <= 0 || search->items_size > ITEMS_SIZE_MAX) {
        json_decref(item);
        return WALK_STOP;
    }
    wire_send("item", item);
    return WALK_ON;
}

static json_t *summary(const struct search *search)
{
    return json_pack("{s:b,s:I}", "truncated", search->walk.truncated, "unreadable",
                     (json_int_t)search->walk.unreadable);
}

static enum walk_step list_node(void *arg, const struct walk_node *node, struct error *err)
{
    struct search *search = arg;
    json_t *entry = entry_describe(node->folder, node->name, node->path);
    if (!entry) {
        search->walk.unreadable += errno != ENOENT;
        return WALK_PRUNE;
    }
    if (offer(search, entry) == WALK_STOP)
        return WALK_STOP;
    return node->depth < search->depth ? WALK_ON : WALK_PRUNE;
}

json_t *search_list(const json_t *request, const char *path, struct error *err)
{
    AUTO_SEARCH struct search search = {.walk.visit = list_node, .depth = json_int(request, "depth")};
    return prepare(&search, request, ITEMS_MAX, err) || walk_tree(&search.walk, path, err) ? NULL
                                                                                           : summary(&search);
}

static enum walk_step descend_if_useful(const struct search *search, const struct walk_node *node)
{
    return S_ISDIR(node->type) && pattern_may_match_below(&search->wanted, node->relative) ? WALK_ON
                                                                                           : WALK_PRUNE;
}

static enum walk_step glob_node(void *arg, const struct walk_node *node, struct error *err)
{
    struct search *search = arg;
    struct stat target;
    bool is_folder =
        S_ISDIR(node->type) ||
        (S_ISLNK(node->type) && !fstatat(node->folder, node->name, &target, 0) && S_ISDIR(target.st_mode));
    if (pattern_matches(&search->excluded, node->relative, is_folder))
        return WALK_PRUNE;
    if ((!is_folder || search->include_dirs) && pattern_matches(&search->wanted, node->relative, is_folder) &&
        offer(search, path_to_json(json_pack("{s:s}", "kind", entry_kind(node->type)), node->path)) ==
            WALK_STOP)
        return WALK_STOP;
    return descend_if_useful(search, node);
}

json_t *search_glob(const json_t *request, const char *path, struct error *err)
{
    AUTO_SEARCH struct search search = {.walk.visit = glob_node,
                                        .include_dirs = json_flag(request, "include_dirs")};
    if (prepare(&search, request, 200, err) || add_glob(&search.wanted, json_get(request, "pattern"), err) ||
        walk_tree(&search.walk, path, err))
        return NULL;
    return summary(&search);
}

static bool offer_line(void *arg, json_int_t line, const char *text, size_t size)
{
    struct search *search = arg;
    json_t *item = json_pack("{s:I,s:o}", "line", line, "text", json_from_bytes(text, size));
    return offer(search, path_to_json(item, search->file)) == WALK_ON;
}

static enum walk_step grep_file(struct search *search, int file, const char *path, struct error *err)
{
    search->file = path;
    enum scan_result result = scan_file(search->scan, file, offer_line, search, err);
    search->walk.unreadable += result == SCAN_UNREADABLE;
    search->walk.truncated |= result == SCAN_CUT || result == SCAN_STOPPED;
    if (result == SCAN_FAILED)
        return WALK_FAIL;
    return result == SCAN_STOPPED ? WALK_STOP : WALK_ON;
}

static enum walk_step grep_node(void *arg, const struct walk_node *node, struct error *err)
{
    struct search *search = arg;
    if (pattern_matches(&search->excluded, node->relative, S_ISDIR(node->type)))
        return WALK_PRUNE;
    if (!S_ISREG(node->type) || !pattern_matches(&search->wanted, node->relative, false))
        return descend_if_useful(search, node);
    AUTO_CLOSE int file =
        openat(node->folder, node->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    if (file >= 0)
        return grep_file(search, file, node->path, err);
    search->walk.unreadable += errno != ENOENT;
    return WALK_ON;
}

static int grep_path(struct search *search, const char *path, struct error *err)
{
    struct stat status;
    if (!stat(path, &status) && S_ISDIR(status.st_mode))
        return walk_tree(&search->walk, path, err);
    AUTO_CLOSE int file = path_open_file(path, &status, err);
    if (file < 0)
        return -1;
    if (!pattern_matches(&search->wanted, strrchr(path, '/') + 1, false))
        return 0;
    if (grep_file(search, file, path, err) == WALK_FAIL)
        return -1;
    return search->walk.unreadable ? path_fail(err, "read", path) : 0;
}

json_t *search_grep(const json_t *request, const char *path, struct error *err)
{
    AUTO_SEARCH struct search search = {.walk.visit = grep_node};
    const json_t *glob = json_get(request, "glob");
    search.scan = scan_new(json_get(request, "pattern"), json_flag(request, "literal"),
                           !json_is_false(json_get(request, "case_sensitive")), err);
    if (!search.scan || prepare(&search, request, 100, err) ||
        (json_string_length(glob) ? add_glob(&search.wanted, glob, err)
                                  : pattern_add(&search.wanted, "*", err)) ||
        grep_path(&search, path, err))
        return NULL;
    return summary(&search);
}
