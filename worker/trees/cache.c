#include "worker/trees/cache.h"

#include "paddock/base/file.h"
#include "worker/trees/content.h"
#include "worker/trees/scan.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#define FRAME_MAX (1024 * MIB)

/* The file is not synced, so each part carries its digest. */
static int put(int fd, const json_t *about, const void *data, size_t size)
{
    char text[DIGEST_TEXT_SIZE];
    struct error err;
    struct digest digest = digest_of(data, size);
    json_auto_t *head = json_pack("{s:O,s:s}", "about", about, "digest", digest_text(&digest, text));
    return frame_write(fd, head, data, size, &err);
}

static bool take(int fd, struct frame *frame)
{
    char text[DIGEST_TEXT_SIZE];
    struct error err;
    if (frame_read(fd, FRAME_MAX, frame, &err) != 1)
        return false;
    struct digest digest = digest_of(frame->data, frame->size);
    json_auto_t *head = TAKE(frame->head);
    frame->head = json_is(head, "digest", digest_text(&digest, text)) ? json_take(head, "about") : NULL;
    return frame->head;
}

bool cache_load(struct cache *cache, const char *path, const char *root)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FRAME struct frame entries = {0};
    struct error err;
    if (fd < 0 || !take(fd, &entries) || !json_is(entries.head, "root", root) ||
        manifest_decode(&cache->manifest, entries.data, entries.size, true, &err)) {
        cache_clear(cache);
        return false;
    }
    take(fd, &cache->git);
    return true;
}

void cache_clear(struct cache *cache)
{
    manifest_clear(&cache->manifest);
    frame_clear(&cache->git);
}

int64_t cache_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void cache_save(const char *path, const char *root, const struct manifest *manifest, int64_t scanned_at,
                const struct frame *git)
{
    struct evbuffer *entries = must(evbuffer_new());
    for (size_t i = 0; i < manifest->count; i++) {
        struct manifest_entry entry = manifest->entries[i];
        if (entry.changed >= scanned_at)
            entry.changed = 0;
        manifest_encode(entries, &entry, true);
    }
    json_auto_t *about = json_pack("{s:s}", "root", root);
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && (put(fd, about, evbuffer_pullup(entries, -1), evbuffer_get_length(entries)) ||
                    (git && git->head && put(fd, git->head, git->data, git->size))))
        unlink(path);
    evbuffer_free(entries);
}

void cache_seed(struct tree_job *job, const char *path, const char *root, int folder,
                const struct manifest *known)
{
    AUTO_MANIFEST struct manifest found = {0};
    struct timespec tick;
    struct error err;
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    usleep(2 * tick.tv_nsec / 1000); /* so that every file's time is before the scan's */
    int64_t scanned_at = cache_now();
    if (scan_tree(job, folder, &found, &err))
        return;
    for (size_t i = 0; i < found.count; i++) {
        struct manifest_entry *entry = &found.entries[i];
        const struct manifest_entry *source = manifest_find(known, entry->path);
        if (entry->kind != ENTRY_REGULAR)
            continue;
        if (!source || source->kind != ENTRY_REGULAR || source->size != entry->size)
            return;
        content_adopt(entry, source);
    }
    cache_save(path, root, &found, scanned_at, NULL);
}
