#include "common/skill/skill_tree.h"

#include "paddock/base/file.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NODES_MAX 50000 /* counting the folders that only paths name */
#define DEPTH_MAX 256
#define TARGET_MAX 1023 /* of a symbolic link; XFS holds no longer one */
#define BLOCK 4096
#define ENTRY_BYTES 1024 /* an inode, and a name in its folder */
#define KEY_SIZE (NAME_MAX + 32)

struct skill_node {
    SLIST_ENTRY(skill_node) link;
    size_t id; /* from 1; the top is 0 */
    enum skill_kind kind;
    bool has_children;
    char key[]; /* "PARENT/NAME", where PARENT is an id */
};

static int refuse(const struct skill_entry *entry, const char *why, struct error *err)
{
    return fail(err, "invalid_request", "The tar's entry \"%.200s\" %s.", entry->path, why);
}

/* Writes the path with single slashes and no "." parts, so the top is "". Returns NULL, or what is wrong. */
static const char *normalize(const char *path, char normal[PATH_MAX])
{
    static const char outside[] =
        "leads out of the skill. Make it with: tar -C FOLDER -c "; /* and a full stop */
    size_t used = 0, depth = 0;
    if (*path == '/')
        return outside;
    for (size_t length; (length = strcspn(path, "/")); path += length + strspn(path + length, "/")) {
        if (length == 1 && *path == '.')
            continue;
        if (length == 2 && !strncmp(path, "..", 2))
            return outside;
        if (length > NAME_MAX)
            return "has a name of more than 255 bytes";
        if (used + !!used + length >= PATH_MAX || depth++ > DEPTH_MAX)
            return "has a path of more than 4,095 bytes or 256 folders";
        if (used)
            normal[used++] = '/';
        memcpy(normal + used, path, length);
        used += length;
    }
    normal[used] = '\0';
    return NULL;
}

static char *key_of(const struct skill_node *parent, const char *name, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "%zu/%.*s", parent ? parent->id : 0, (int)strcspn(name, "/"), name);
    return key;
}

/* `parent` is NULL for the top, and `name` ends at a slash. */
static struct skill_node *find_child(const struct skill_tree *tree, const struct skill_node *parent,
                                     const char *name)
{
    char key[KEY_SIZE];
    return map_get(&tree->by_key, key_of(parent, name, key));
}

static struct skill_node *find(const struct skill_tree *tree, const char *path)
{
    struct skill_node *node = find_child(tree, NULL, path);
    for (const char *slash; node && (slash = strchr(path, '/'));)
        node = find_child(tree, node, path = slash + 1);
    return node;
}

static struct skill_node *add_child(struct skill_tree *tree, struct skill_node *parent, const char *name,
                                    enum skill_kind kind)
{
    char key[KEY_SIZE];
    size_t size = strlen(key_of(parent, name, key)) + 1;
    struct skill_node *node = xcalloc(sizeof *node + size);
    node->id = tree->by_key.count + 1;
    node->kind = kind;
    map_put(&tree->by_key, memcpy(node->key, key, size), node);
    SLIST_INSERT_HEAD(&tree->nodes, node, link);
    if (parent)
        parent->has_children = true;
    return node;
}

/* The tree's own checks have shown that the path crosses no symbolic link. The kernel is told to refuse one
 * all the same. */
static int open_parent(int folder, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    *name = slash ? slash + 1 : path;
    return (int)syscall(SYS_openat2, folder, slash ? PATH("%.*s", (int)(slash - path), path) : ".", &how,
                        sizeof how);
}

static int write_hard_link(int folder, const char *target, int parent, const char *name)
{
    const char *target_name;
    AUTO_CLOSE int target_parent = open_parent(folder, target, &target_name);
    return target_parent < 0 ? -1 : linkat(target_parent, target_name, parent, name, 0);
}

/* Gives -1 with errno set, or else a file's descriptor or 0. */
static int write_entry(int folder, const struct skill_entry *entry, const struct skill_node *replaced)
{
    const char *name;
    AUTO_CLOSE int parent = open_parent(folder, entry->path, &name);
    if (parent < 0 || (replaced && unlinkat(parent, name, replaced->kind == SKILL_FOLDER ? AT_REMOVEDIR : 0)))
        return -1;
    switch (entry->kind) {
    case SKILL_FILE:
        return openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->executable ? 0755 : 0644);
    case SKILL_FOLDER:
        return mkdirat(parent, name, 0755);
    case SKILL_SYMLINK:
        return symlinkat(entry->target, parent, name);
    default:
        return write_hard_link(folder, entry->target, parent, name);
    }
}

/* Counts an entry that has been judged, and writes it if the tree has a folder. */
static int make(struct skill_tree *tree, const struct skill_entry *entry, const struct skill_node *replaced,
                int *file, struct error *err)
{
    if (!replaced && tree->by_key.count == NODES_MAX)
        return fail(err, "too_large", "A skill has at most 50,000 files and folders once unpacked.");
    tree->room += ENTRY_BYTES;
    if (entry->kind != SKILL_HARD_LINK)
        tree->room += entry->kind == SKILL_FILE ? (entry->size + BLOCK - 1) / BLOCK * BLOCK : BLOCK;
    if (tree->folder < 0)
        return 0;
    int made = write_entry(tree->folder, entry, replaced);
    if (made < 0)
        return fail_errno(err, "make %.200s", entry->path);
    if (entry->kind == SKILL_FILE)
        *file = made;
    return 0;
}

/* Gives the folder that is to hold the entry, which is NULL for the top. */
static int make_parents(struct skill_tree *tree, const struct skill_entry *entry, struct skill_node **parent,
                        struct error *err)
{
    *parent = NULL;
    for (const char *name = entry->path, *slash; (slash = strchr(name, '/')); name = slash + 1) {
        struct skill_node *node = find_child(tree, *parent, name);
        if (node && node->kind != SKILL_FOLDER)
            return refuse(entry, "has a path through a link or a file", err);
        if (!node) {
            struct skill_entry folder = {.path = PATH("%.*s", (int)(slash - entry->path), entry->path),
                                         .kind = SKILL_FOLDER};
            if (make(tree, &folder, NULL, &(int){-1}, err))
                return -1;
            node = add_child(tree, *parent, name, SKILL_FOLDER);
        }
        *parent = node;
    }
    return 0;
}

/* The entry's paths are in normal form. */
static int place(struct skill_tree *tree, const struct skill_entry *entry, int *file, struct error *err)
{
    const char *slash = strrchr(entry->path, '/'), *name = slash ? slash + 1 : entry->path;
    struct skill_node *parent;
    if (make_parents(tree, entry, &parent, err))
        return -1;
    struct skill_node *earlier = find_child(tree, parent, name);
    if (earlier && earlier->kind == SKILL_FOLDER && entry->kind == SKILL_FOLDER)
        return 0;
    if (earlier && earlier->has_children)
        return refuse(entry, "would replace a folder that is not empty", err);
    if (make(tree, entry, earlier, file, err))
        return -1;
    if (earlier)
        earlier->kind = entry->kind;
    else
        add_child(tree, parent, name, entry->kind);
    return 0;
}

/* What macOS's tar and Finder add to a folder. The path is in normal form. */
static bool is_litter(const char *path)
{
    for (size_t length; *path; path += length + !!path[length]) {
        length = strcspn(path, "/");
        if (!strncmp(path, "._", 2) || (length == 8 && !strncmp(path, "__MACOSX", length)) ||
            (length == 9 && !strncmp(path, ".DS_Store", length)))
            return true;
    }
    return false;
}

int skill_tree_add(struct skill_tree *tree, const struct skill_entry *entry, int *file, struct error *err)
{
    char path[PATH_MAX], target[PATH_MAX];
    struct skill_entry normal = *entry;
    const char *fault = normalize(entry->path, path);
    *file = -1;
    normal.path = path;
    if (fault)
        return refuse(entry, fault, err);
    if (is_litter(path))
        return 0;
    tree->lists_top |= !*path;
    tree->lists_child |= *path && !strchr(path, '/');
    if (!*path)
        return entry->kind == SKILL_FOLDER ? 0 : refuse(entry, "has no name", err);
    if (entry->kind == SKILL_SYMLINK && (!*entry->target || strlen(entry->target) > TARGET_MAX))
        return refuse(entry, "is a link whose target is empty, or more than 1,023 bytes", err);
    if (entry->kind == SKILL_HARD_LINK) {
        const struct skill_node *linked = normalize(entry->target, target) ? NULL : find(tree, target);
        if (!linked || linked->kind == SKILL_FOLDER)
            return refuse(entry, "is a hard link to something that is not an earlier file of the tar", err);
        /* This is how tar stores a file that it was given twice. */
        if (!strcmp(target, path))
            return 0;
        normal.target = target;
    }
    return place(tree, &normal, file, err);
}

/* A tar's only top folder is taken to be the skill itself if it holds SKILL.md, and either has the skill's
 * name or is the folder that tar was asked to pack. Otherwise the tar may be a collection of skills that has
 * only one so far. */
const char *skill_tree_folder(const struct skill_tree *tree, const char *skill_name)
{
    const struct skill_node *only = NULL, *node;
    SLIST_FOREACH(node, &tree->nodes, link)
    {
        if (strncmp(node->key, "0/", 2) != 0)
            continue;
        if (only)
            return NULL;
        only = node;
    }
    if (!only || only->kind != SKILL_FOLDER)
        return NULL;
    const char *name = only->key + 2;
    bool meant = !strcasecmp(name, skill_name) || (tree->lists_child && !tree->lists_top);
    return meant && (find_child(tree, only, "SKILL.md") || find_child(tree, only, "skill.md")) ? name : NULL;
}

void skill_tree_clear(struct skill_tree *tree)
{
    for (struct skill_node *node; (node = SLIST_FIRST(&tree->nodes));) {
        SLIST_REMOVE_HEAD(&tree->nodes, link);
        map_remove(&tree->by_key, node->key);
        free(node);
    }
}
