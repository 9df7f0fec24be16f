#include "worker/trees/capture.h"

#include "worker/trees/base.h"
#include "worker/trees/beneath.h"
#include "worker/trees/cache.h"
#include "worker/trees/content.h"
#include "worker/trees/git_state.h"
#include "worker/trees/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

const char *capture_cache_path(const char *root)
{
    return !strcmp(root, WORKSPACE) ? VIEW_DISK "/workspace-cache" : VIEW_DISK "/folder-cache";
}

/* Nothing in a sandbox can set a ctime, so it shows a change that keeps the size and the mtime. */
static bool is_unchanged(const struct manifest_entry *entry, const struct manifest_entry *known)
{
    return known && known->kind == ENTRY_REGULAR && known->changed && known->changed == entry->changed &&
           known->inode == entry->inode && known->size == entry->size && known->modified == entry->modified;
}

/* Lists the files that must be hashed, and gives their bytes. */
static uint64_t recall(struct manifest *manifest, const struct manifest *known, size_t *due, size_t *count)
{
    uint64_t bytes = 0;
    for (size_t i = 0, k = 0; i < manifest->count; i++) {
        struct manifest_entry *entry = &manifest->entries[i];
        int order = 1;
        if (entry->kind != ENTRY_REGULAR)
            continue;
        while (k < known->count && (order = strcmp(known->entries[k].path, entry->path)) < 0)
            k++;
        if (!order && is_unchanged(entry, &known->entries[k])) {
            content_adopt(entry, &known->entries[k]);
        } else {
            due[(*count)++] = i;
            bytes += entry->target ? 0 : entry->size;
        }
    }
    return bytes;
}

/* A write through mmap updates the file's times only if the page was clean. After a sync, the next such write
 * is noticed. */
static int clean_pages(struct error *err)
{
    AUTO_CLOSE int disk = open(VIEW_DISK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return disk < 0 || syncfs(disk)
               ? fail(err, "worker_unavailable", "The scope's disk could not be written out: %s. Try again.",
                      strerror(errno))
               : 0;
}

/* Gives the number of files that it had to hash, or -1. */
static ssize_t hash_files(struct tree_job *job, struct capture *capture, const struct manifest *known,
                          struct error *err)
{
    struct manifest *manifest = &capture->manifest;
    AUTO_FREE size_t *due = xcalloc(manifest->count * sizeof *due);
    size_t count = 0;
    uint64_t total = recall(manifest, known, due, &count), done = 0;
    if (count && clean_pages(err))
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct manifest_entry *entry = &manifest->entries[due[i]];
        if (entry->target) {
            content_adopt(entry, manifest_find(manifest, entry->target));
            continue;
        }
        tree_job_progress(job, "hashing", done, total);
        AUTO_CLOSE int fd = beneath_open(capture->root, entry->path, O_RDONLY);
        if (content_hash(fd, entry, err))
            return -1;
        done += entry->size;
    }
    return (ssize_t)count;
}

static bool is_same_tree(const struct manifest *a, const struct manifest *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++) {
        const struct manifest_entry *x = &a->entries[i], *y = &b->entries[i];
        if (!content_same(x, y) || x->uid != y->uid || x->gid != y->gid || strcmp(x->path, y->path) != 0)
            return false;
    }
    return a->count == b->count;
}

int capture_take(struct view *view, bool with_git, struct capture *capture, struct error *err)
{
    struct tree_job *job = view->job;
    const char *root = view->order->root, *path = capture->cache_path = capture_cache_path(root);
    AUTO_CACHE struct cache cache = {0};
    int64_t scanned_at = cache_now();
    if ((capture->root = beneath_root(job, view->workspace, root, false, err)) < 0)
        return strcmp(err->code, "file_not_found") ? -1 : 0;
    if (scan_tree(job, capture->root, &capture->manifest, err))
        return -1;
    if (!cache_load(&cache, path, root) && *view->base)
        cache_load(&cache, PATH("%s/" BASE_CACHE, view->base), root);
    ssize_t hashed = hash_files(job, capture, &cache.manifest, err);
    if (hashed < 0)
        return -1;

    /* The Git state of a folder depends on what is around it, too. A failure to read it may pass. */
    bool same = is_same_tree(&capture->manifest, &cache.manifest);
    bool git_holds = same && cache.git.head && !json_get(cache.git.head, "fault") && !strcmp(root, WORKSPACE);
    if (git_holds) {
        capture->git = cache.git;
        cache.git = (struct frame){0};
    } else if (with_git && git_state_read(job, root, &capture->manifest, &capture->git, err)) {
        return -1;
    }
    if (hashed || !same || (with_git && !git_holds))
        cache_save(path, root, &capture->manifest, scanned_at, &capture->git);
    return 0;
}

void capture_clear(struct capture *capture)
{
    if (capture->root >= 0)
        close(TAKE_FD(capture->root));
    manifest_clear(&capture->manifest);
    frame_clear(&capture->git);
}
