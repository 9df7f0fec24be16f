#include "worker/guest/files/plant.h"

#include "worker/guest/files/draft.h"
#include "worker/guest/files/path.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define FOLDERS_SIZE_MAX (32 * MIB)

struct plant_folder {
    struct plant_folder *next;
    mode_t mode;
    struct timespec modified;
    char name[];
};

int plant_open(struct plant *plant, const char *path, struct error *err)
{
    *plant = (struct plant){.root = path_open_folder(path, err), .path = path};
    return plant->root < 0 ? -1 : 0;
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
static int descend(const struct plant *plant, const char *name)
{
    int folder = fcntl(plant->root, F_DUPFD_CLOEXEC, 0);
    for (char *rest = PATH("%s", name + 1); folder >= 0 && rest && *rest;) {
        AUTO_CLOSE int parent = folder;
        folder = open_child(parent, strsep(&rest, "/"));
    }
    return folder;
}

static int add_folder(struct plant *plant, const struct plant_entry *entry, const char *path,
                      struct error *err)
{
    AUTO_CLOSE int fd = descend(plant, entry->name);
    size_t length = strlen(entry->name);
    if (fd < 0)
        return path_fail(err, "make the folder", path);
    plant->folders_size += sizeof *plant->folders + length;
    if (plant->folders_size > FOLDERS_SIZE_MAX)
        return fail(err, "too_large", "The folders' names take more than 32 MiB. Send the tree in parts.");
    struct plant_folder *folder = xcalloc(sizeof *folder + length + 1);
    *folder = (struct plant_folder){plant->folders, entry->mode, entry->modified};
    memcpy(folder->name, entry->name, length);
    plant->folders = folder;
    return 0;
}

static int set_attributes(int fd, mode_t mode, struct timespec modified)
{
    return fchmod(fd, mode & 0777) || futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified});
}

static int add_file(const struct plant_entry *entry, int folder, const char *name, const char *path,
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

static int link_to_earlier(const struct plant *plant, const char *earlier, int folder, const char *name)
{
    char parent[PATH_MAX];
    const char *base = path_split(earlier, parent);
    AUTO_CLOSE int source = descend(plant, parent);
    return source < 0 ? -1 : linkat(source, base, folder, name, 0);
}

static int add_link(const struct plant *plant, const struct plant_entry *entry, int folder, const char *name,
                    const char *path, struct error *err)
{
    char hidden[DRAFT_NAME_SIZE];
    draft_new_name(hidden);
    int result = entry->same_as ? link_to_earlier(plant, entry->same_as, folder, hidden)
                                : symlinkat(entry->target, folder, hidden);
    if (result || renameat(folder, hidden, folder, name))
        result = path_fail(err, "make the link", path);
    /* Renaming onto another link to the same file succeeds and does nothing. */
    unlinkat(folder, hidden, 0);
    return result;
}

int plant_add(struct plant *plant, const struct plant_entry *entry, struct error *err)
{
    char parent[PATH_MAX];
    AUTO_FREE char *path = xprintf("%s%s", strcmp(plant->path, "/") ? plant->path : "", entry->name);
    if (S_ISDIR(entry->mode))
        return add_folder(plant, entry, path, err);
    const char *name = path_split(entry->name, parent);
    AUTO_CLOSE int folder = descend(plant, parent);
    if (folder < 0)
        return path_fail(err, "write", path);
    if (entry->same_as || S_ISLNK(entry->mode))
        return add_link(plant, entry, folder, name, path, err);
    return add_file(entry, folder, name, path, err);
}

int plant_finish(struct plant *plant, struct error *err)
{
    for (const struct plant_folder *folder = plant->folders; folder; folder = folder->next) {
        AUTO_CLOSE int fd = descend(plant, folder->name);
        /* A folder that was there already may be another user's, and then stays as it is. */
        if (fd >= 0 && set_attributes(fd, folder->mode, folder->modified) && errno != EPERM)
            return path_fail(err, "set the mode of", PATH("%s%s", plant->path, folder->name));
    }
    return syncfs(plant->root) ? path_fail(err, "sync", plant->path) : 0;
}

void plant_close(struct plant *plant)
{
    while (plant->folders) {
        AUTO_FREE struct plant_folder *folder = plant->folders;
        plant->folders = folder->next;
    }
    memory_close_local(&plant->root);
    plant->root = -1;
}
