#include "worker/guest/files/walk.h"

#include "worker/guest/files/path.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct position {
    struct walk *walk;
    char path[PATH_MAX];
    size_t root_size;
    bool from_top;
};

static enum walk_step walk_folder(struct position *at, int folder, int depth, struct error *err);

static int is_child(const struct dirent *child)
{
    return strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static enum walk_step beyond_limit(struct position *at, struct error *err)
{
    at->walk->truncated = true;
    if (!at->walk->strict)
        return WALK_ON;
    return fail(
        err, "too_large",
        "The tree at %.200s is more than %d folders deep, or has a path of over 4095 bytes. Use a command.",
        at->path, WALK_DEPTH_MAX);
}

static enum walk_step cannot_read(struct position *at, int depth, struct error *err)
{
    if (depth && errno == ENOENT)
        return WALK_ON; /* it was removed meanwhile */
    if (!depth || at->walk->strict)
        return path_fail(err, "read the folder", at->path);
    at->walk->unreadable++;
    return WALK_ON;
}

static enum walk_step enter(struct position *at, const struct walk_node *node,
                            struct error *err) // NOLINT(misc-no-recursion)
{
    if (at->from_top && node->depth == 1 && (!strcmp(node->name, "proc") || !strcmp(node->name, "sys")))
        return WALK_ON;
    if (node->depth >= WALK_DEPTH_MAX)
        return beyond_limit(at, err);
    AUTO_CLOSE int fd = openat(node->folder, node->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    enum walk_step step = fd < 0 ? cannot_read(at, node->depth, err) : walk_folder(at, fd, node->depth, err);
    if (step == WALK_ON && at->walk->leave && at->walk->leave(at->walk->arg, node, err))
        return WALK_FAIL;
    return step;
}

static enum walk_step visit(struct position *at, int folder, const struct dirent *child, int depth,
                            struct error *err) // NOLINT(misc-no-recursion)
{
    struct walk_node node = {
        folder, child->d_name, at->path, at->path + at->root_size + 1, DTTOIF(child->d_type), depth};
    struct stat status;
    size_t used = strlen(at->path), size = strlen(node.name);
    if (wire_stopped())
        return at->walk->strict
                   ? fail(err, "too_large", "The tree is too large to finish in time. Use a command.")
                   : WALK_STOP;
    if (used + 1 + size >= PATH_MAX)
        return beyond_limit(at, err);
    if (child->d_type == DT_UNKNOWN && !fstatat(folder, node.name, &status, AT_SYMLINK_NOFOLLOW))
        node.type = status.st_mode & S_IFMT;
    at->path[used] = '/';
    memcpy(at->path + used + 1, node.name, size + 1);
    enum walk_step step = at->walk->visit(at->walk->arg, &node, err);
    if (step == WALK_ON && S_ISDIR(node.type))
        step = enter(at, &node, err);
    at->path[used] = '\0';
    return step == WALK_PRUNE ? WALK_ON : step;
}

static enum walk_step walk_folder(struct position *at, int folder, int depth,
                                  struct error *err) // NOLINT(misc-no-recursion)
{
    AUTO_FREE struct dirent **children = NULL;
    int count = scandirat(folder, ".", &children, is_child, by_name);
    if (count < 0)
        return cannot_read(at, depth, err);
    enum walk_step step = WALK_ON;
    for (int i = 0; i < count; i++) {
        if (step == WALK_ON)
            step = visit(at, folder, children[i], depth + 1, err);
        free(children[i]);
    }
    return step;
}

int walk_tree(struct walk *walk, const char *root, struct error *err)
{
    struct position at = {.walk = walk, .root_size = strcmp(root, "/") ? strlen(root) : 0};
    struct stat top, here;
    AUTO_CLOSE int fd = path_open_folder(root, err);
    if (fd < 0)
        return -1;
    memcpy(at.path, root, at.root_size);
    at.from_top =
        !stat("/", &top) && !fstat(fd, &here) && top.st_dev == here.st_dev && top.st_ino == here.st_ino;
    enum walk_step step = walk_folder(&at, fd, 0, err);
    walk->truncated |= step == WALK_STOP;
    return step == WALK_FAIL ? -1 : 0;
}
