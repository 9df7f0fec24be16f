#include "worker/trees/scan.h"

#include "worker/trees/beneath.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NANOSECONDS 1000000000U

/* A file with several names. */
struct twin {
    dev_t device;
    ino_t inode;
    const char *path;
};

struct scan {
    struct tree_job *job;
    struct manifest *manifest;
    struct twin *twins;
    size_t twin_count, twin_room;
    char path[MANIFEST_PATH_MAX + 1], target[PATH_MAX];
};

static int64_t nanoseconds(struct timespec moment)
{
    return (int64_t)((uint64_t)moment.tv_sec * NANOSECONDS + moment.tv_nsec);
}

static void note_twin(struct scan *scan, const struct stat *status)
{
    if (scan->twin_count == scan->twin_room) {
        scan->twin_room = scan->twin_room * 2 + 64;
        scan->twins = must(reallocarray(scan->twins, scan->twin_room, sizeof *scan->twins));
    }
    scan->twins[scan->twin_count++] = (struct twin){status->st_dev, status->st_ino,
                                                    scan->manifest->entries[scan->manifest->count - 1].path};
}

static int add(struct scan *scan, int folder, const char *name, const struct stat *status, struct error *err)
{
    struct manifest_entry entry = {.path = scan->path,
                                   .kind = S_ISDIR(status->st_mode) ? ENTRY_DIRECTORY : ENTRY_SPECIAL,
                                   .mode = status->st_mode & 07777,
                                   .uid = status->st_uid == scan->job->uid ? MANIFEST_USER : status->st_uid,
                                   .gid = status->st_gid == scan->job->gid ? MANIFEST_USER : status->st_gid};
    if (S_ISREG(status->st_mode)) {
        entry.kind = ENTRY_REGULAR;
        entry.size = status->st_size;
        entry.modified = nanoseconds(status->st_mtim);
        entry.changed = nanoseconds(status->st_ctim);
        entry.inode = (uint32_t)status->st_ino; /* an overlay puts its layer in the high bits */
    } else if (S_ISLNK(status->st_mode)) {
        ssize_t length = readlinkat(folder, name, scan->target, sizeof scan->target - 1);
        if (length < 0)
            return fail_errno(err, "read the link %s", scan->path);
        scan->target[length] = '\0';
        entry.kind = ENTRY_SYMLINK;
        entry.target = scan->target;
        entry.size = length;
        entry.digest = digest_of(scan->target, length);
    }
    if (manifest_add(scan->manifest, &entry, err))
        return -1;
    if (entry.kind == ENTRY_REGULAR && status->st_nlink > 1)
        note_twin(scan, status);
    return 0;
}

static int walk(struct scan *scan, int parent, const char *name, size_t length, int depth, struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): MANIFEST_DEPTH_MAX deep at most
static int visit(struct scan *scan, int folder, const char *name, size_t length, int depth, struct error *err)
{
    struct stat status;
    size_t end = length + (length > 0) + strlen(name);
    if (end > MANIFEST_PATH_MAX || depth > MANIFEST_DEPTH_MAX)
        return fail(err, "too_large",
                    "A path may have %d bytes and %d parts. Remove the one that starts %.200s",
                    MANIFEST_PATH_MAX, MANIFEST_DEPTH_MAX, scan->path);
    if (length)
        scan->path[length++] = '/';
    memcpy(scan->path + length, name, end - length + 1);
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW))
        return fail_errno(err, "look at %s", scan->path);
    if (add(scan, folder, name, &status, err))
        return -1;
    return S_ISDIR(status.st_mode) ? walk(scan, folder, name, end, depth, err) : 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int walk(struct scan *scan, int parent, const char *name, size_t length, int depth, struct error *err)
{
    int fd = beneath_open(parent, name, O_RDONLY | O_DIRECTORY), result = 0;
    if (fd < 0)
        return fail_errno(err, "open the folder %s", scan->path);
    DIR *folder = must(fdopendir(fd));
    tree_job_progress(scan->job, "listing", scan->manifest->count, 0);
    while (!result) {
        errno = 0;
        const struct dirent *child = readdir(folder);
        if (!child) {
            result = errno ? fail_errno(err, "list the folder %.*s", (int)length, scan->path) : 0;
            break;
        }
        if (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0)
            result = visit(scan, fd, child->d_name, length, depth + 1, err);
    }
    closedir(folder);
    return result;
}

static int by_file(const void *first, const void *second)
{
    const struct twin *a = first, *b = second;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return strcmp(a->path, b->path);
}

static int join_twins(struct scan *scan, struct error *err)
{
    if (!scan->twins)
        return 0;
    qsort(scan->twins, scan->twin_count, sizeof *scan->twins, by_file);
    const struct twin *first = scan->twins;
    for (const struct twin *twin = first + 1; twin < scan->twins + scan->twin_count; twin++) {
        if (twin->device != first->device || twin->inode != first->inode)
            first = twin;
        else if (manifest_link(scan->manifest, twin->path, first->path, err))
            return -1;
    }
    return 0;
}

static int check_size(const struct manifest *manifest, struct error *err)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < manifest->count; i++)
        if (!manifest->entries[i].target && (bytes += manifest->entries[i].size) > MANIFEST_BYTES_MAX)
            return fail(err, "too_large",
                        "A tree may have %d GiB of files, holes included. This one passes that at %.300s",
                        (int)(MANIFEST_BYTES_MAX / MIB / KIB), manifest->entries[i].path);
    return 0;
}

int scan_tree(struct tree_job *job, int root, struct manifest *manifest, struct error *err)
{
    struct scan scan = {.job = job, .manifest = manifest};
    struct stat status;
    if (fstat(root, &status))
        return fail_errno(err, "look at the root");
    bool failed = add(&scan, root, "", &status, err) || walk(&scan, root, "", 0, 0, err);
    if (!failed) {
        manifest_sort(manifest);
        failed = join_twins(&scan, err);
    }
    free(scan.twins);
    return failed ? -1 : check_size(manifest, err);
}
