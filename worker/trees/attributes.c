#include "worker/trees/attributes.h"

#include "paddock/base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/xattr.h>

/* Only these two of overlayfs's attributes are saved. The others name inodes in this worker's copy of the
 * lower layer, and overlayfs works without them. */
#define OPAQUE "trusted.overlay.opaque"
#define REDIRECT "trusted.overlay.redirect"
#define BYTES_MAX (8 * KIB) /* ext4 keeps a file's attributes in its inode and one block */
#define COUNT_MAX 512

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

int attributes_write(int fd, const struct manifest_entry *entry)
{
    size_t at = 0;
    for (struct attribute each; manifest_next_attribute(entry, &at, &each);)
        if (is_open(entry) ? fsetxattr(fd, each.name, each.value, each.size, 0)
                           : setxattr(THROUGH_PROC(fd), each.name, each.value, each.size, 0))
            return -1;
    if (entry->kind != ENTRY_DIRECTORY)
        return 0;
    return (entry->opaque && fsetxattr(fd, OPAQUE, "y", 1, 0)) ||
                   (entry->target && fsetxattr(fd, REDIRECT, entry->target, strlen(entry->target), 0))
               ? -1
               : 0;
}
