#include "worker/guest/files/tree_writer.h"

#include "worker/guest/files/draft.h"
#include "worker/guest/files/path.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define FOLDERS_SIZE_MAX (32 * MIB)

struct tree_writer_folder {
    struct tree_writer_folder *next;
    mode_t mode;
    struct timespec modified;
    char name[];
};

int tree_writer_open(struct tree_writer *writer, const char *path, struct error *err)
{
    *writer = (struct tree_writer){.root = path_open_folder(path, err), .path = path};
    return writer->root < 0 ? -1 : 0;
}

static int open_child(int parent, const char *name)
{
    struct stat status;
    /* gVisor ignores O_NOFOLLOW beside O_DIRECTORY, so look first. */
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW)) {
        if (errno != ENOENT || (mkdirat(parent, name, 0755) && errno != EEXIST))
            return -1;
    } else if (!S_ISDIR(status.st_mode)) {
        errno = ENOTDIR;
        return -1;
    }
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Opens a folder below the root, making what is missing. */
static int descend(const struct tree_writer *writer, const char *name)
{
    int folder = fcntl(writer->root, F_DUPFD_CLOEXEC, 0);
    for (char *rest = PATH("%s", name + 1); folder >= 0 && rest && *rest;) {
        AUTO_CLOSE int parent = folder;
        folder = open_child(parent, strsep(&rest, "/"));
    }
    return folder;
}

static int add_folder(struct tree_writer *writer, const struct tree_writer_entry *entry, const char *path,
                      struct error *err)
{
    AUTO_CLOSE int fd = descend(writer, entry->name);
    size_t length = strlen(entry->name);
    if (fd < 0)
        return path_fail(err, "make the folder", path);
    writer->folders_size += sizeof *writer->folders + length;
    if (writer->folders_size > FOLDERS_SIZE_MAX)
        return fail(err, "too_large", "The folders' names take more than 32 MiB. Send the tree in parts.");
    struct tree_writer_folder *folder = xcalloc(sizeof *folder + length + 1);
    *folder = (struct tree_writer_folder){writer->folders, entry->mode, entry->modified};
    memcpy(folder->name, entry->name, length);
    writer->folders = folder;
    return 0;
}

static int set_attributes(int fd, mode_t mode, struct timespec modified)
{
    return fchmod(fd, mode & 0777) || futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified});
}

static int add_file(const struct tree_writer_entry *entry, int folder, const char *name, const char *path,
                    struct error *err)
{
    AUTO_DRAFT struct draft draft = DRAFT_NONE;
    if (draft_open(&draft, folder))
        return path_fail(err, "write", path);
    if (entry->fill(entry->arg, draft.fd, path, err))
        return -1;
    if (set_attributes(draft.fd, entry->mode, entry->modified) || draft_publish(&draft, folder, name))
        return path_fail(err, "write", path);
    return 0;
}

static int link_to_earlier(const struct tree_writer *writer, const char *earlier, int folder,
                           const char *name)
{
    char parent[PATH_MAX];
    const char *base = path_split(earlier, parent);
    AUTO_CLOSE int source = descend(writer, parent);
    return source < 0 ? -1 : linkat(source, base, folder, name, 0);
}

static int add_link(const struct tree_writer *writer, const struct tree_writer_entry *entry, int folder,
                    const char *name, const char *path, struct error *err)
{
    char hidden[DRAFT_NAME_SIZE];
    draft_new_name(hidden);
    int result = entry->same_as ? link_to_earlier(writer, entry->same_as, folder, hidden)
                                : symlinkat(entry->target, folder, hidden);
    if (result || renameat(folder, hidden, folder, name))
        result = path_fail(err, "make the link", path);
    /* Renaming onto another link to the same file succeeds and does nothing. */
    unlinkat(folder, hidden, 0);
    return result;
}

int tree_writer_add(struct tree_writer *writer, const struct tree_writer_entry *entry, struct error *err)
{
    char parent[PATH_MAX];
    AUTO_FREE char *path = xprintf("%s%s", strcmp(writer->path, "/") ? writer->path : "", entry->name);
    if (S_ISDIR(entry->mode))
        return add_folder(writer, entry, path, err);
    const char *name = path_split(entry->name, parent);
    AUTO_CLOSE int folder = descend(writer, parent);
    if (folder < 0)
        return path_fail(err, "write", path);
    if (entry->same_as || S_ISLNK(entry->mode))
        return add_link(writer, entry, folder, name, path, err);
    return add_file(entry, folder, name, path, err);
}

int tree_writer_finish(struct tree_writer *writer, struct error *err)
{
    for (const struct tree_writer_folder *folder = writer->folders; folder; folder = folder->next) {
        AUTO_CLOSE int fd = descend(writer, folder->name);
        /* A folder that was there already may be another user's, and then stays as it is. */
        if (fd >= 0 && set_attributes(fd, folder->mode, folder->modified) && errno != EPERM)
            return path_fail(err, "set the mode of", PATH("%s%s", writer->path, folder->name));
    }
    return syncfs(writer->root) ? path_fail(err, "sync", writer->path) : 0;
}

void tree_writer_close(struct tree_writer *writer)
{
    while (writer->folders) {
        AUTO_FREE struct tree_writer_folder *folder = writer->folders;
        writer->folders = folder->next;
    }
    memory_close_local(&writer->root);
    writer->root = -1;
}
