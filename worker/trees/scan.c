/* It goes level by level, so depth costs neither stack nor descriptors, and threads share each level. */
#include "worker/trees/scan.h"

#include "worker/trees/beneath.h"
#include "worker/trees/content.h"
#include "worker/trees/layout.h"
#include "worker/trees/parallel.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define NANOSECONDS 1000000000
#define SECONDS_MAX (INT64_MAX / NANOSECONDS - 1)
#define FOLDER_BYTES_MAX (32 * KIB * (uint64_t)MIB)
#define FOLDERS_GRAIN 8
#define BATCH_ENTRIES 256

struct scan {
    struct tree_job *job;
    int root;
    enum scan_kind kind;
    int depth; /* of the entries being added */
    const char **folders;

    pthread_mutex_t lock; /* for the rest */
    struct manifest *manifest;
    struct evbuffer *names; /* an array of struct file_name */

    atomic_bool incomplete;
};

/* A thread's buffer. */
struct place {
    char path[MANIFEST_PATH_MAX + 1], target[PATH_MAX];
};

/* A time after the year 2262 becomes the latest that fits. */
static int64_t nanoseconds(struct timespec moment)
{
    return MAX(MIN(moment.tv_sec, SECONDS_MAX), -SECONDS_MAX) * NANOSECONDS + moment.tv_nsec;
}

static bool is_under_roots(const char *path)
{
    return !strncmp(path, LAYOUT_ROOTS, strlen(LAYOUT_ROOTS));
}

static bool is_workers_own(const struct scan *scan, const char *path)
{
    static const char *const saved[] = {LAYOUT_WORKSPACE, LAYOUT_TMP, LAYOUT_ROOTS, LAYOUT_OWNER,
                                        LAYOUT_MEMORIES};
    if (scan->kind == SCAN_FOLDER)
        return false;
    if (scan->depth != 1)
        return scan->depth == 3 && is_under_roots(path) && strcmp(basename(path), LAYOUT_UPPER) != 0;
    for (size_t i = 0; i < COUNT(saved); i++)
        if (!strcmp(path, saved[i]))
            return false;
    return true;
}

static struct manifest_entry describe(const struct scan *scan, char *path, const struct stat *status)
{
    mode_t mode = status->st_mode;
    struct manifest_entry entry = {
        .path = path,
        .kind = S_ISREG(mode)   ? ENTRY_REGULAR
                : S_ISDIR(mode) ? ENTRY_DIRECTORY
                : S_ISLNK(mode) ? ENTRY_SYMLINK
                                : ENTRY_SPECIAL,
        .mode = mode & 07777,
        .uid = status->st_uid,
        .gid = status->st_gid,
        .size = S_ISREG(mode) ? status->st_size : 0,
    };
    /* The folders above a tenant's get no times, since the worker's own files change those. */
    if (scan->kind == SCAN_FOLDER ? S_ISREG(mode) : scan->depth >= (is_under_roots(path) ? 3 : 1)) {
        entry.modified = nanoseconds(status->st_mtim);
        entry.changed = nanoseconds(status->st_ctim);
        entry.inode = (uint32_t)status->st_ino; /* an overlay puts its layer in the high bits */
    }
    if (scan->kind == SCAN_FOLDER) {
        entry.uid = entry.uid == scan->job->uid ? MANIFEST_USER : entry.uid;
        entry.gid = entry.gid == scan->job->gid ? MANIFEST_USER : entry.gid;
    } else if (entry.kind == ENTRY_SPECIAL) {
        entry.type = IFTODT(mode);
        entry.size = status->st_rdev;
    }
    return entry;
}

static int add(struct scan *scan, struct manifest *batch, int folder, struct place *place, struct error *err)
{
    struct stat status;
    const char *name = basename(place->path);
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return content_fail("look at", place->path, err);
    struct manifest_entry entry = describe(scan, place->path, &status);
    if (entry.kind == ENTRY_SYMLINK) {
        ssize_t length = readlinkat(folder, name, place->target, sizeof place->target - 1);
        if (length < 0)
            return content_fail("read the link", place->path, err);
        place->target[length] = '\0';
        entry.target = place->target;
        entry.size = length;
        entry.digest = digest_of(place->target, length);
    }
    if (manifest_add(batch, &entry, err))
        return -1;
    if (status.st_nlink > 1 &&
        (scan->kind == SCAN_FOLDER ? entry.kind == ENTRY_REGULAR : entry.kind != ENTRY_DIRECTORY)) {
        struct file_name twin = {status.st_dev, status.st_ino, batch->entries[batch->count - 1].path};
        pthread_mutex_lock(&scan->lock);
        evbuffer_add(scan->names, &twin, sizeof twin);
        pthread_mutex_unlock(&scan->lock);
    }
    return 0;
}

static int hand_in(struct scan *scan, struct tree_job *job, struct manifest *batch, struct error *err)
{
    pthread_mutex_lock(&scan->lock);
    int result = manifest_append(scan->manifest, batch, err);
    size_t count = scan->manifest->count;
    pthread_mutex_unlock(&scan->lock);
    tree_job_progress(job, "listing", count, 0);
    return result;
}

static int forgive(struct scan *scan, int result, const struct error *err)
{
    if (!result || scan->kind != SCAN_LIVE_DISK || strcmp(err->code, "conflict") != 0)
        return result;
    scan->incomplete = true;
    return 0;
}

static int name_child(const struct scan *scan, const char *folder, const char *name, struct place *place,
                      struct error *err)
{
    size_t length = strlen(folder) + (*folder != '\0') + strlen(name);
    if (scan->kind == SCAN_FOLDER &&
        (length > MANIFEST_SNAPSHOT_PATH_MAX || scan->depth > MANIFEST_SNAPSHOT_DEPTH_MAX))
        return fail(err, "too_large",
                    "A path may have %d bytes and %d parts. Remove the one that starts %.200s",
                    MANIFEST_SNAPSHOT_PATH_MAX, MANIFEST_SNAPSHOT_DEPTH_MAX, folder);
    if (length > MANIFEST_PATH_MAX)
        return fail(err, "too_large", "A path may have %d bytes. Remove the one that starts %.200s",
                    MANIFEST_PATH_MAX, folder);
    stpcpy(*folder ? stpcpy(stpcpy(place->path, folder), "/") : place->path, name);
    return 0;
}

static int list_folder(void *arg, const struct thread *thread, size_t index, struct error *err)
{
    struct scan *scan = arg;
    struct place *place = (struct place *)thread->buffer;
    const char *path = scan->folders[index];
    AUTO_MANIFEST struct manifest batch = {0};
    int fd = beneath_open(scan->root, path, O_RDONLY | O_DIRECTORY), result = 0;
    if (fd < 0)
        return forgive(scan, content_fail("open the folder", path, err), err);
    DIR *folder = must(fdopendir(fd));
    while (!result) {
        errno = 0;
        const struct dirent *child = readdir(folder);
        if (!child) {
            result = errno ? forgive(scan, content_fail("list the folder", path, err), err) : 0;
            break;
        }
        if (!strcmp(child->d_name, ".") || !strcmp(child->d_name, ".."))
            continue;
        result = name_child(scan, path, child->d_name, place, err);
        if (!result && !is_workers_own(scan, place->path))
            result = forgive(scan, add(scan, &batch, fd, place, err), err);
        if (!result && batch.count == BATCH_ENTRIES)
            result = hand_in(scan, thread->job, &batch, err);
    }
    closedir(folder);
    return result ? -1 : hand_in(scan, thread->job, &batch, err);
}

static int walk(struct scan *scan, struct error *err)
{
    struct manifest *manifest = scan->manifest;
    AUTO_FREE struct place *top = xcalloc(sizeof *top);
    if (add(scan, manifest, scan->root, top, err))
        return -1;
    for (size_t next = 0; next < manifest->count;) {
        AUTO_FREE const char **folders = xcalloc((manifest->count - next) * sizeof *folders);
        struct parallel level = {scan->job, 0, FOLDERS_GRAIN, sizeof *top, list_folder, scan};
        for (; next < manifest->count; next++)
            if (manifest->entries[next].kind == ENTRY_DIRECTORY)
                folders[level.count++] = manifest->entries[next].path;
        scan->folders = folders;
        scan->depth++;
        if (parallel_run(&level, err))
            return -1;
    }
    return 0;
}

static int check_size(const struct manifest *manifest, struct error *err)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        if (entry->kind == ENTRY_REGULAR && !entry->first && (bytes += entry->size) > FOLDER_BYTES_MAX)
            return fail(err, "too_large",
                        "A tree may have %d GiB of files, holes included. This one passes that at %.300s",
                        (int)(FOLDER_BYTES_MAX / MIB / KIB), entry->path);
    }
    return 0;
}

int scan_tree(struct tree_job *job, int root, enum scan_kind kind, struct manifest *manifest,
              struct error *err)
{
    struct scan scan = {job,  root, kind, 0, NULL, PTHREAD_MUTEX_INITIALIZER, manifest, must(evbuffer_new()),
                        false};
    bool failed = walk(&scan, err);
    if (!failed) {
        manifest_sort(manifest);
        failed = manifest_link(manifest, (struct file_name *)evbuffer_pullup(scan.names, -1),
                               evbuffer_get_length(scan.names) / sizeof(struct file_name), err);
    }
    evbuffer_free(scan.names);
    return failed || (kind == SCAN_FOLDER && check_size(manifest, err)) ? -1 : scan.incomplete;
}
