/* Operations on names rather than contents: stat, mkdir, delete and move. */
#include "worker/guest/files/attempt.h"
#include "worker/guest/files/draft.h"
#include "worker/guest/files/entry.h"
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/tree_writer.h"
#include "worker/guest/files/walk.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

json_t *names_stat(const json_t *request, const char *path, struct error *err)
{
    return entry_of(path, err);
}

json_t *names_mkdir(const json_t *request, const char *path, struct error *err)
{
    if (attempt_claim_bare(err))
        return NULL;
    bool created = access(path, F_OK) != 0;
    json_t *entry = path_make_folder(path, err) ? NULL : entry_of(path, err);
    if (entry)
        json_object_set_new(entry, "created", json_boolean(created));
    return entry;
}

static int remove_node(void *arg, const struct walk_node *node, struct error *err)
{
    if (unlinkat(node->folder, node->name, S_ISDIR(node->type) ? AT_REMOVEDIR : 0) && errno != ENOENT)
        return path_fail(err, "delete", node->path);
    return 0;
}

static enum walk_step remove_unless_folder(void *arg, const struct walk_node *node, struct error *err)
{
    return S_ISDIR(node->type) ? WALK_ON : remove_node(arg, node, err);
}

static int remove_path(const char *path, bool recursive, struct error *err)
{
    struct walk walk = {.visit = remove_unless_folder, .leave = remove_node, .strict = true};
    struct stat status;
    if (lstat(path, &status))
        return path_fail(err, "delete", path);
    /* Tried first, so that a folder that cannot go, such as a mount point, is not emptied. */
    if (!(S_ISDIR(status.st_mode) ? rmdir(path) : unlink(path)))
        return 0;
    if (errno != ENOTEMPTY)
        return path_fail(err, "delete", path);
    if (!recursive)
        return fail(err, "is_directory",
                    "The folder %.400s is not empty. Set recursive=true to delete all that it holds.", path);
    if (walk_tree(&walk, path, err))
        return -1;
    return rmdir(path) ? path_fail(err, "delete", path) : 0;
}

json_t *names_delete(const json_t *request, const char *path, struct error *err)
{
    if (attempt_claim_bare(err) || remove_path(path, json_flag(request, "recursive"), err) ||
        path_sync_parent(path, err))
        return NULL;
    return json_object();
}

static int copy_contents(void *arg, int file, const char *path, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int source = path_open_file(arg, &status, err);
    if (source < 0)
        return -1;
    for (ssize_t sent; (sent = sendfile(file, source, NULL, 16 * MIB));)
        if (sent < 0 && errno != EINTR)
            return path_fail(err, "copy", arg);
    return 0;
}

static int copy_one(struct tree_writer *writer, const char *from, const char *name, struct error *err)
{
    struct stat status;
    char target[PATH_MAX] = "";
    if (lstat(from, &status) || (S_ISLNK(status.st_mode) && readlink(from, target, sizeof target - 1) < 0))
        return path_fail(err, "move", from);
    struct tree_writer_entry entry = {name,   status.st_mode,        status.st_mtim,
                                      target, .fill = copy_contents, .arg = (void *)from};
    return tree_writer_add(writer, &entry, err);
}

static enum walk_step copy_node(void *arg, const struct walk_node *node, struct error *err)
{
    return copy_one(arg, node->path, PATH("/%s", node->relative), err);
}

static int copy_folder(const char *from, const char *to, struct error *err)
{
    AUTO_TREE_WRITER struct tree_writer writer = TREE_WRITER_NONE;
    struct walk walk = {.visit = copy_node, .arg = &writer, .strict = true};
    if (mkdir(to, 0700))
        return path_fail(err, "move", from);
    if (tree_writer_open(&writer, to, err) || copy_one(&writer, from, "/", err) ||
        walk_tree(&walk, from, err))
        return -1;
    return tree_writer_finish(&writer, err);
}

/* Between mounts, as from /tmp to /workspace: a copy appears whole, and only then does the original go. */
static int move_by_copy(const char *from, bool is_folder, const char *to, struct error *err)
{
    AUTO_TREE_WRITER struct tree_writer writer = TREE_WRITER_NONE;
    char folder[PATH_MAX], hidden[DRAFT_NAME_SIZE];
    struct error ignored;
    path_split(from, folder);
    if (access(folder, W_OK))
        return path_fail(err, "move", from);
    const char *name = path_split(to, folder);
    draft_new_name(hidden);
    const char *copy = PATH("%s/%s", folder, hidden);
    if (!is_folder) {
        if (tree_writer_open(&writer, folder, err) || copy_one(&writer, from, name - 1, err) ||
            tree_writer_finish(&writer, err))
            return -1;
    } else if (copy_folder(from, copy, err) || (rename(copy, to) && path_fail(err, "move to", to)) ||
               path_sync_parent(to, err)) {
        remove_path(copy, true, &ignored);
        return -1;
    }
    attempt_note_change();
    return remove_path(from, true, err);
}

static int move(const char *from, const char *to, struct error *err)
{
    struct stat status;
    char folder[PATH_MAX];
    if (lstat(from, &status))
        return path_fail(err, "move", from);
    if (!strcmp(from, "/") || (!strncmp(from, to, strlen(from)) && to[strlen(from)] == '/'))
        return fail(err, "invalid_path", "Cannot move %.400s into itself.", from);
    path_split(to, folder);
    if (path_make_folder(folder, err))
        return -1;
    if (rename(from, to)) {
        if (errno != EXDEV)
            return path_fail(err, "move", PATH("%.200s to %.200s", from, to));
        if (move_by_copy(from, S_ISDIR(status.st_mode), to, err))
            return -1;
    }
    attempt_note_change();
    return path_sync_parent(to, err) || path_sync_parent(from, err) ? -1 : 0;
}

json_t *names_move(const json_t *request, const char *path, struct error *err)
{
    char to[PATH_MAX];
    return path_from_request(request, "to", to, err) || attempt_claim_bare(err) || move(path, to, err)
               ? NULL
               : entry_of(to, err);
}
