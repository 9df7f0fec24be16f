#include "worker/guest/files/save.h"

#include "worker/guest/files/attempt.h"
#include "worker/guest/files/metadata.h"
#include "worker/guest/files/overwrite.h"
#include "worker/guest/files/path.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define LINKS_MAX 40
#define LOCK_MILLISECONDS 30000

/* Follows links at the end of the path, also to a file that does not exist yet. */
static int resolve(char path[PATH_MAX])
{
    for (int hops = 0; hops < LINKS_MAX; hops++) {
        char target[PATH_MAX], folder[PATH_MAX];
        ssize_t size = readlink(path, target, sizeof target - 1);
        if (size < 0)
            return 0;
        target[size] = '\0';
        path_split(path, folder);
        if (!*file_path(path, "%s/%s", target[0] == '/' ? "" : folder, target)) {
            errno = ENAMETOOLONG;
            return -1;
        }
    }
    errno = ELOOP;
    return -1;
}

/* Parents are made last, so that a broken upload leaves none. */
static int open_nearest(const char *path)
{
    char folder[PATH_MAX];
    for (path_split(path, folder);; path_split(folder, folder)) {
        int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 || errno != ENOENT || !strcmp(folder, "/"))
            return fd;
    }
}

int save_open(struct save *save, const char *path, struct error *err)
{
    struct stat old;
    file_path(save->path, "%s", path);
    if (!stat(path, &old)) {
        if (path_require_file(old.st_mode, "write", path, err))
            return -1;
        /* The file may be replaced by a rename, which ignores its permissions, so they are checked here. */
        if (access(path, W_OK))
            return path_fail(err, "write", path);
    } else if (errno != ENOENT) {
        return path_fail(err, "write", path);
    }
    if (!resolve(save->path))
        save->nearest = open_nearest(save->path);
    if (save->nearest >= 0 && !draft_open(&save->draft, save->nearest))
        return 0;
    if (errno == ENOENT)
        errno = EPERM; /* how /proc refuses a new file */
    return path_fail(err, "write", path);
}

int save_lock(struct save *save, struct error *err)
{
    char folder[PATH_MAX];
    if (save->folder >= 0)
        return 0;
    path_split(save->path, folder);
    if (path_make_folder(folder, err))
        return -1;
    save->folder = path_open_folder(folder, err);
    if (save->folder < 0)
        return -1;
    /* The folder and not the file, which may not exist yet and may be replaced. */
    for (int waited = 0; flock(save->folder, LOCK_EX | LOCK_NB); waited++) {
        if (errno != EWOULDBLOCK)
            return path_fail(err, "lock", folder);
        if (waited == LOCK_MILLISECONDS)
            return fail(
                err, "conflict",
                "A process has held a lock on the folder %.400s for 30 seconds. End it, or try later.",
                folder);
        poll(NULL, 0, 1);
    }
    return 0;
}

static int take_attributes(const struct save *save, int mode)
{
    struct stat old;
    if (stat(save->path, &old))
        return fchmod(save->draft.fd, mode < 0 ? 0644 : mode);
    /* Only root can give the new file to the old one's owner. If the owner changes, the set-id bits are
     * dropped. */
    if (fchown(save->draft.fd, old.st_uid, old.st_gid))
        old.st_mode &= ~(S_ISUID | S_ISGID);
    return fchmod(save->draft.fd, mode < 0 ? old.st_mode & 07777 : (mode_t)mode);
}

static int publish(struct save *save, const char *name, bool synced)
{
    if ((!synced && fsync(save->draft.fd)) || draft_publish(&save->draft, save->folder, name))
        return -1;
    /* The data was written under another name, so watchers saw no write. inotify reports a change of only the
     * modification time as one. */
    utimensat(save->folder, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}}, 0);
    return 0;
}

/* For a file that kept its inode. The draft has shown that the metadata fits. */
static int renew_metadata(const struct save *save)
{
    json_auto_t *old = save->metadata ? metadata_read(save->path) : NULL;
    if (!old && !json_object_size(save->metadata))
        return 0;
    AUTO_CLOSE int file = open(save->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return file < 0 || metadata_replace(file, save->metadata) || fsync(file) ? -1 : 0;
}

int save_replace(struct save *save, int mode, struct error *err)
{
    const char *name = strrchr(save->path, '/') + 1;
    /* A new file is synced before the lock is taken, so that uploads to one folder overlap. */
    bool is_new = access(save->path, F_OK);
    if (take_attributes(save, mode) || (is_new && fsync(save->draft.fd)))
        return path_fail(err, "write", save->path);
    if (save_lock(save, err))
        return -1;
    enum overwrite_result result = overwrite_file(&save->draft, save->folder, name);
    if (result == OVERWRITE_DECLINED && publish(save, name, is_new))
        return path_fail(err, "write", save->path);
    attempt_note_change();
    if (result == OVERWRITE_FAILED || (result == OVERWRITE_DONE && renew_metadata(save)))
        return path_fail(err, "write", save->path);
    flock(save->folder, LOCK_UN);
    return fsync(save->folder) ? path_fail(err, "sync", save->path) : 0;
}

/* In one write, so that a command appending to the same file cannot get in between. */
static int append_draft(int draft, int file)
{
    struct stat added, before;
    if (fstat(draft, &added) || fstat(file, &before))
        return -1;
    if (!added.st_size)
        return 0;
    void *bytes = mmap(NULL, added.st_size, PROT_READ, MAP_SHARED, draft, 0);
    if (bytes == MAP_FAILED)
        return -1;
    int result = file_write_all(file, bytes, added.st_size), number = errno;
    munmap(bytes, added.st_size);
    if (result && ftruncate(file, before.st_size))
        attempt_note_change();
    errno = number;
    return result;
}

int save_append(struct save *save, int mode, struct error *err)
{
    if (save_lock(save, err))
        return -1;
    AUTO_CLOSE int file = open(save->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file < 0 && errno == ENOENT)
        return save_replace(save, mode, err);
    if (file < 0 || (mode >= 0 && fchmod(file, mode)) || append_draft(save->draft.fd, file))
        return path_fail(err, "append to", save->path);
    attempt_note_change();
    if (renew_metadata(save))
        return path_fail(err, "set the metadata of", save->path);
    flock(save->folder, LOCK_UN);
    return fsync(file) || fsync(save->folder) ? path_fail(err, "sync", save->path) : 0;
}

void save_close(struct save *save)
{
    draft_close(&save->draft);
    memory_close_local(&save->folder);
    memory_close_local(&save->nearest);
}
