/* The tree that a skill's entries make. It is kept in memory, where each entry is judged against the earlier
 * ones, and is also written to a folder if there is one. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/map.h"
#include "paddock/base/memory.h"

#include <stdbool.h>
#include <sys/types.h>

#define AUTO_SKILL_TREE __attribute__((cleanup(skill_tree_clear)))

enum skill_kind { SKILL_FILE, SKILL_FOLDER, SKILL_SYMLINK, SKILL_HARD_LINK };

struct skill_entry {
    const char *path;
    enum skill_kind kind;
    const char *target; /* of either kind of link */
    off_t size;         /* of a file */
    bool executable;
};

/* Set `folder`, and zero the rest. */
struct skill_tree {
    int folder;                  /* -1 to write nothing */
    off_t room;                  /* what its entries take of a disk, at most */
    bool lists_top, lists_child; /* whether it has an entry for ".", and one for something directly in it */
    struct map by_key;
    SLIST_HEAD(, skill_node) nodes;
};

/* Makes the entry, and the folders that lead to it. It replaces an earlier one of its name, unless that is a
 * folder that holds something. If a file was made, `file` is open for its contents; otherwise it is -1.
 * What macOS leaves in folders is skipped. */
MUST_CHECK int skill_tree_add(struct skill_tree *tree, const struct skill_entry *entry, int *file,
                              struct error *err);
/* The name of the folder that wraps the whole skill, or NULL. It lasts as long as the tree. */
const char *skill_tree_folder(const struct skill_tree *tree, const char *skill_name);
void skill_tree_clear(struct skill_tree *tree);
