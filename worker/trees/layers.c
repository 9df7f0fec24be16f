/* The rules are overlayfs's. A folder lies over the folder of the same path in the layer below, unless it is
 * opaque, or was renamed and has its old name as its `target`. A whiteout hides a name. */
#include "worker/trees/layers.h"

#include "paddock/base/file.h"
#include "worker/trees/attributes.h"
#include "worker/trees/beneath.h"
#include "worker/trees/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define PRIVATE_NAME ".paddock-private"

/* What an upper folder lies over, as paths from the overlay's root: "" or "/a/b". NULL is nothing. */
struct origin {
    char *in_base, *in_image;
};

/* One overlay: the root, /tmp or the workspace. */
struct stack {
    const struct manifest *upper, *lower;
    const char *top; /* its folder in both trees */
    int image;       /* the layer beneath both, or -1 */
    struct origin *origins;
    struct manifest *out;
    struct evbuffer *names; /* an array of struct file_name */
};

/* The place of the first entry below a folder. Those that follow it are below it too, as far as is_below
 * says. */
static size_t first_below(const struct manifest *manifest, const char *folder)
{
    AUTO_FREE char *start = xprintf("%s/", folder);
    size_t low = 0;
    for (size_t high = manifest->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(manifest->entries[middle].path, start) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_below(const struct manifest *manifest, size_t index, const char *folder)
{
    size_t length = strlen(folder);
    return index < manifest->count && !strncmp(manifest->entries[index].path, folder, length) &&
           manifest->entries[index].path[length] == '/';
}

static bool fits_snapshot(const struct manifest_entry *entry)
{
    size_t length = 0, depth = 1;
    for (; entry->path[length]; length++)
        depth += entry->path[length] == '/';
    return entry->kind != ENTRY_SPECIAL && length <= MANIFEST_SNAPSHOT_PATH_MAX &&
           depth <= MANIFEST_SNAPSHOT_DEPTH_MAX;
}

int layers_workspace(const struct manifest *disk, struct manifest *workspace, struct error *err)
{
    const struct manifest_entry *top = manifest_find(disk, LAYOUT_WORKSPACE);
    if (!top)
        return fail(err, "internal", "a template has no workspace");
    if (manifest_add(
            workspace,
            &(struct manifest_entry){.path = "", .mode = top->mode, .uid = top->uid, .gid = top->gid}, err))
        return -1;
    for (size_t i = first_below(disk, top->path); is_below(disk, i, top->path); i++) {
        struct manifest_entry entry = disk->entries[i];
        bool file = entry.kind == ENTRY_REGULAR;
        entry.path += sizeof LAYOUT_WORKSPACE;
        entry.first = file && entry.first && strchr(entry.first, '/') ? strchr(entry.first, '/') + 1 : NULL;
        entry.modified = file ? entry.modified : 0;
        entry.attributes_size = 0;
        if (fits_snapshot(&entry) && manifest_add(workspace, &entry, err))
            return -1;
    }
    return 0;
}

/* Gives a snapshot's entries the paths that they have on a disk. */
static int widen(const struct manifest *snapshot, const char *root, struct manifest *disk, struct error *err)
{
    AUTO_FREE char *above = xstrdup(root + 1);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        struct manifest_entry folder = {
            .path = above, .mode = 0755, .uid = MANIFEST_USER, .gid = MANIFEST_USER};
        if (manifest_add(disk, &folder, err))
            return -1;
    }
    for (size_t i = 0; i < snapshot->count; i++) {
        struct manifest_entry entry = snapshot->entries[i];
        AUTO_FREE char *path = xprintf("%s%s%s", root + 1, i ? "/" : "", entry.path);
        AUTO_FREE char *first = entry.first ? xprintf("%s/%s", root + 1, entry.first) : NULL;
        entry.path = path;
        entry.first = first;
        entry.git = ENTRY_GIT_NONE;
        entry.dirty = false;
        if (manifest_add(disk, &entry, err))
            return -1;
    }
    manifest_sort(disk);
    return 0;
}

/* Where a folder continues in the next layer down, given where its parent does. NULL `folder` is one that
 * this layer lacks. */
static char *continuation(const char *parent, const char *name, const struct manifest_entry *folder)
{
    if (folder && (folder->kind != ENTRY_DIRECTORY || folder->opaque))
        return NULL;
    if (folder && folder->target && *folder->target == '/')
        return xstrdup(folder->target);
    return parent ? xprintf("%s/%s", parent, folder && folder->target ? folder->target : name) : NULL;
}

static const struct manifest_entry *find_in(const struct manifest *manifest, const char *top,
                                            const char *path)
{
    AUTO_FREE char *whole = xprintf("%s%s", top, path);
    return manifest_find(manifest, whole);
}

/* Follows a path of the base down to the image. */
static char *through_base(const struct stack *stack, const char *path)
{
    char *reached = xstrdup("");
    for (const char *end = path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        AUTO_FREE char *part = must(strndup(path, end - path)), *parent = reached;
        reached = continuation(parent, basename(part), find_in(stack->lower, stack->top, part));
    }
    return reached;
}

static const struct origin *origin_of_parent(const struct stack *stack, const char *path)
{
    AUTO_FREE char *parent = must(strndup(path, basename(path) - path - 1));
    const struct manifest_entry *folder = manifest_find(stack->upper, parent);
    return folder ? &stack->origins[folder - stack->upper->entries] : NULL;
}

/* A whiteout that hides nothing would show up in listings, as a name that cannot be opened. */
static bool hides_something(const struct stack *stack, const char *folder, const char *name)
{
    if (!folder || stack->image < 0)
        return false;
    AUTO_FREE char *path = xprintf("%s/%s", folder, name);
    AUTO_CLOSE int fd = beneath_open(stack->image, path + 1, O_PATH | O_NOFOLLOW);
    return fd >= 0 || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP);
}

/* Whether the path is, or is below, something that must not reach the scopes of a template. */
static bool is_private(const char *path)
{
    AUTO_FREE char *closed = xprintf("%s/", path);
    return strstr(closed, "/" PRIVATE_NAME "/");
}

static int emit(const struct stack *stack, const struct manifest *from, struct manifest_entry entry,
                char *path, struct error *err)
{
    const struct manifest_entry *first = manifest_find(from, entry.first ? entry.first : entry.path);
    bool may_have_twins = first && entry.kind != ENTRY_DIRECTORY && !manifest_is_whiteout(&entry);
    if (is_private(path))
        return 0;
    if (strlen(path) > MANIFEST_PATH_MAX)
        return fail(err, "too_large", "A path may have %d bytes. Remove the one that starts %.200s",
                    MANIFEST_PATH_MAX, path);
    entry.path = path;
    entry.first = NULL;
    if (manifest_add(stack->out, &entry, err))
        return -1;
    if (may_have_twins)
        evbuffer_add(stack->names,
                     &(struct file_name){(uintptr_t)from, first - from->entries,
                                         stack->out->entries[stack->out->count - 1].path},
                     sizeof(struct file_name));
    return 0;
}

/* Adds what shows through an upper folder from the base. */
static int emit_beneath(const struct stack *stack, const char *folder, const char *in_base, struct error *err)
{
    const struct manifest *lower = stack->lower;
    AUTO_FREE char *source = xprintf("%s%s", stack->top, in_base);
    for (size_t i = first_below(lower, source); is_below(lower, i, source); i++) {
        const char *rest = lower->entries[i].path + strlen(source);
        AUTO_FREE char *child = xprintf("%s%.*s", folder, (int)strcspn(rest + 1, "/") + 1, rest);
        if (manifest_find(stack->upper, child))
            continue;
        AUTO_FREE char *path = xprintf("%s%s", folder, rest);
        if (emit(stack, lower, lower->entries[i], path, err))
            return -1;
    }
    return 0;
}

/* On the disk, a folder's `opaque` and `target` say which folder of the base it lies over. The merged tree
 * has no base, so they are worked out again for the image. */
static int emit_folder(const struct stack *stack, size_t index, const struct origin *parent,
                       struct error *err)
{
    struct manifest_entry entry = stack->upper->entries[index];
    struct origin *origin = &stack->origins[index];
    const char *name = basename(entry.path);
    origin->in_base = parent ? continuation(parent->in_base, name, &entry) : xstrdup("");
    origin->in_image = origin->in_base && stack->image >= 0 ? through_base(stack, origin->in_base) : NULL;
    AUTO_FREE char *unmarked = parent ? continuation(parent->in_image, name, NULL) : NULL;
    entry.opaque = unmarked && !origin->in_image;
    entry.target = parent && origin->in_image && (!unmarked || strcmp(unmarked, origin->in_image) != 0)
                       ? origin->in_image
                       : NULL;
    if (!is_private(entry.path) && !attributes_fit(&entry))
        return fail(err, "conflict",
                    "The folder %.300s has no room to record that it was renamed or replaced. Remove some of "
                    "its extended attributes.",
                    entry.path + strlen(stack->top));
    if (emit(stack, stack->upper, entry, entry.path, err))
        return -1;
    return origin->in_base ? emit_beneath(stack, entry.path, origin->in_base, err) : 0;
}

static int merge(const struct stack *stack, struct error *err)
{
    const struct manifest *upper = stack->upper;
    const struct manifest_entry *top = manifest_find(upper, stack->top);
    if (!top) { /* the sandbox has not started yet */
        top = manifest_find(stack->lower, stack->top);
        return top && (emit(stack, stack->lower, *top, top->path, err) ||
                       emit_beneath(stack, stack->top, "", err))
                   ? -1
                   : 0;
    }
    if (emit_folder(stack, top - upper->entries, NULL, err))
        return -1;
    for (size_t i = first_below(upper, stack->top); is_below(upper, i, stack->top); i++) {
        const struct manifest_entry *entry = &upper->entries[i];
        const struct origin *parent = origin_of_parent(stack, entry->path);
        if (!parent)
            return fail(err, "internal", "a manifest lacks the folder of %.300s", entry->path);
        if (manifest_is_whiteout(entry) && !hides_something(stack, parent->in_image, basename(entry->path)))
            continue;
        if (entry->kind == ENTRY_DIRECTORY ? emit_folder(stack, i, parent, err)
                                           : emit(stack, upper, *entry, entry->path, err))
            return -1;
    }
    return 0;
}

static int add_folder(struct manifest *manifest, char *path, uint32_t mode, uint32_t owner, struct error *err)
{
    return manifest_add(
        manifest, &(struct manifest_entry){.path = path, .mode = mode, .uid = owner, .gid = owner}, err);
}

/* The workspace's files that belong to the image's user are stored as MANIFEST_USER's, as in a snapshot. */
static int merge_workspace(struct stack *stack, const struct image_user *user, struct error *err)
{
    struct manifest *out = stack->out;
    size_t first = out->count;
    stack->top = LAYOUT_WORKSPACE;
    if (merge(stack, err))
        return -1;
    for (struct manifest_entry *entry = out->entries + first; entry < out->entries + out->count; entry++) {
        entry->uid = entry->uid == (uint32_t)user->uid ? MANIFEST_USER : entry->uid;
        entry->gid = entry->gid == (uint32_t)user->gid ? MANIFEST_USER : entry->gid;
    }
    return out->count == first ? add_folder(out, LAYOUT_WORKSPACE, 0755, MANIFEST_USER, err) : 0;
}

static int merge_all(struct stack *stack, const struct layers *layers, struct error *err)
{
    const struct image *image = layers->image;
    char *root = PATH(LAYOUT_ROOTS "/%s", strchr(image->digest, ':') + 1);
    AUTO_CLOSE int rootfs = open(image->rootfs, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (rootfs < 0)
        return fail_errno(err, "open the image");
    if (add_folder(stack->out, "", 0755, 0, err) || add_folder(stack->out, LAYOUT_ROOTS, 0755, 0, err) ||
        add_folder(stack->out, root, 0755, 0, err) || merge_workspace(stack, &image->user, err))
        return -1;
    stack->lower = layers->template;
    stack->top = LAYOUT_TMP;
    if (merge(stack, err))
        return -1;
    struct stack over_image = *stack;
    over_image.top = PATH("%s/" LAYOUT_UPPER, root);
    over_image.image = rootfs;
    if (merge(&over_image, err))
        return -1;
    manifest_sort(stack->out);
    return manifest_link(stack->out, (struct file_name *)evbuffer_pullup(stack->names, -1),
                         evbuffer_get_length(stack->names) / sizeof(struct file_name), err);
}

int layers_flatten(const struct layers *layers, struct manifest *merged, struct error *err)
{
    AUTO_MANIFEST struct manifest widened = {0};
    const struct manifest *disk = layers->disk;
    bool is_snapshot = layers->base_root && strcmp(layers->base_root, LAYOUT_TREE_ROOT) != 0;
    if (is_snapshot && widen(layers->base, layers->base_root, &widened, err))
        return -1;
    AUTO_FREE struct origin *origins = xcalloc((disk->count + 1) * sizeof *origins);
    struct stack stack = {.upper = disk,
                          .lower = is_snapshot ? &widened : layers->base,
                          .image = -1,
                          .origins = origins,
                          .out = merged,
                          .names = must(evbuffer_new())};
    int result = merge_all(&stack, layers, err);
    evbuffer_free(stack.names);
    for (size_t i = 0; i < disk->count; i++) {
        free(origins[i].in_base);
        free(origins[i].in_image);
    }
    return result;
}
