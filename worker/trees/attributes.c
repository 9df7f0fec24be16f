#include "worker/trees/attributes.h"

#include "paddock/base/file.h"
#include "worker/trees/attribute_room.h"

#include <errno.h>
#include <string.h>
#include <sys/xattr.h>

/* Only these two of overlayfs's attributes are saved. The others name inodes in this worker's copy of the
 * lower layer, and overlayfs makes them again if it needs them. */
#define OPAQUE "trusted.overlay.opaque"
#define REDIRECT "trusted.overlay.redirect"
#define BYTES_MAX (8 * KIB) /* ext4 keeps a file's attributes in its inode and one block */
#define COUNT_MAX 512
#define PLACEHOLDER "trusted.paddock." /* as long as overlayfs's prefix */

#define THROUGH_PROC(fd) PATH("/proc/self/fd/%d", fd)

static bool is_open(const struct manifest_entry *entry)
{
    return entry->kind == ENTRY_REGULAR || entry->kind == ENTRY_DIRECTORY;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int read_one(int fd, const char *name, struct manifest_entry *entry)
{
    char value[BYTES_MAX + 1];
    bool folder = entry->kind == ENTRY_DIRECTORY;
    bool opaque = folder && !strcmp(name, OPAQUE), redirect = folder && !strcmp(name, REDIRECT);
    if (!opaque && !redirect && !manifest_keeps_attribute(name))
        return 0;
    ssize_t size = is_open(entry) ? fgetxattr(fd, name, value, BYTES_MAX)
                                  : getxattr(THROUGH_PROC(fd), name, value, BYTES_MAX);
    if (size < 0)
        return -1;
    value[size] = '\0';
    if (opaque)
        entry->opaque = !strcmp(value, "y");
    else if (redirect)
        entry->target = xstrdup(value);
    else
        manifest_add_attribute(entry, &(struct attribute){name, value, size});
    return 0;
}

int attributes_read(int fd, struct manifest_entry *entry)
{
    char list[BYTES_MAX];
    const char *names[COUNT_MAX];
    size_t count = 0;
    ssize_t size =
        is_open(entry) ? flistxattr(fd, list, sizeof list) : listxattr(THROUGH_PROC(fd), list, sizeof list);
    if (size <= 0)
        return (int)size;
    for (const char *name = list; name < list + size && count < COUNT_MAX; name += strlen(name) + 1)
        names[count++] = name;
    /* So that the same file gives the same entry on another disk. */
    qsort(names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++)
        if (read_one(fd, names[i], entry))
            return -1;
    return 0;
}

struct list {
    struct attribute items[COUNT_MAX + 4];
    size_t count;
};

/* A checkpoint's pages are not trusted, so an entry may have more than any file could. */
static int list_attributes(const struct manifest_entry *entry, struct list *list)
{
    struct attribute each;
    list->count = 0;
    for (size_t at = 0; manifest_next_attribute(entry, &at, &each); list->items[list->count++] = each) {
        if (list->count == COUNT_MAX) {
            errno = E2BIG;
            return -1;
        }
    }
    if (entry->kind == ENTRY_DIRECTORY && entry->opaque)
        list->items[list->count++] = (struct attribute){OPAQUE, "y", 1};
    if (entry->kind == ENTRY_DIRECTORY && entry->target)
        list->items[list->count++] = (struct attribute){REDIRECT, entry->target, strlen(entry->target)};
    return 0;
}

/* Overlayfs adds `origin` to a folder when it first opens it, and `impure` when it opens a folder in it. It
 * fails if they do not fit. So where room is short, placeholders keep as much room for them as there is. */
static void add_placeholders(struct list *list)
{
    /* `origin` has 41 bytes if the image is on Btrfs, 33 on XFS and 29 on ext4. */
    static const struct {
        size_t origin, impure;
    } sizes[] = {{41, 1}, {33, 1}, {29, 1}, {41, 0}, {33, 0}, {29, 0}, {0, 1}};
    static const char zeros[41];
    for (size_t i = 0; i < COUNT(sizes); i++) {
        size_t count = list->count;
        if (sizes[i].origin)
            list->items[count++] = (struct attribute){PLACEHOLDER "origin", zeros, sizes[i].origin};
        if (sizes[i].impure)
            list->items[count++] = (struct attribute){PLACEHOLDER "impure", zeros, sizes[i].impure};
        if (i == 0 && attribute_room_is_ample(list->items, count))
            return;
        if (attribute_room_suffices(list->items, count)) {
            list->count = count;
            return;
        }
    }
}

bool attributes_fit(const struct manifest_entry *entry)
{
    struct list list;
    return !list_attributes(entry, &list) && attribute_room_suffices(list.items, list.count);
}

int attributes_write(int fd, const struct manifest_entry *entry)
{
    struct list list;
    if (list_attributes(entry, &list))
        return -1;
    if (entry->kind == ENTRY_DIRECTORY)
        add_placeholders(&list);
    attribute_room_order(list.items, list.count);
    const struct attribute *end = list.items + list.count;
    for (const struct attribute *each = list.items; each < end; each++)
        if (is_open(entry) ? fsetxattr(fd, each->name, each->value, each->size, 0)
                           : setxattr(THROUGH_PROC(fd), each->name, each->value, each->size, 0))
            return -1;
    for (const struct attribute *each = list.items; each < end; each++)
        if (!strncmp(each->name, PLACEHOLDER, strlen(PLACEHOLDER)) && fremovexattr(fd, each->name))
            return -1;
    return 0;
}
