#include "worker/trees/cache.h"

#include "paddock/base/file.h"
#include "worker/trees/content.h"
#include "worker/trees/layout.h"
#include "worker/trees/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME_MAX (1024 * MIB)
#define ENTRY_BYTES 96 /* about, without its names */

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
    take(fd, &cache->extra);
    return true;
}

void cache_clear(struct cache *cache)
{
    manifest_clear(&cache->manifest);
    frame_clear(&cache->extra);
}

/* The old one stays if the disk has no room for the new: it knows less, but nothing false. */
void cache_save(const char *path, const char *root, const struct manifest *manifest,
                const struct frame *extra)
{
    const char *draft = PATH("%s.new", path);
    struct evbuffer *entries = must(evbuffer_new());
    evbuffer_expand(entries, manifest->count * ENTRY_BYTES + manifest->name_bytes);
    for (size_t i = 0; i < manifest->count; i++)
        manifest_encode(entries, &manifest->entries[i], true);
    json_auto_t *about = json_pack("{s:s}", "root", root);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    /* Without the unlink, ext4 would write the new file out before it renamed it. */
    if (fd < 0 || put(fd, about, evbuffer_pullup(entries, -1), evbuffer_get_length(entries)) ||
        (extra && extra->head && put(fd, extra->head, extra->data, extra->size)) ||
        (unlink(path) && errno != ENOENT) || rename(draft, path))
        unlink(draft);
    evbuffer_free(entries);
}

void cache_seed(struct tree_job *job, const char *path, const char *root, int folder,
                const struct manifest *known, const struct frame *extra)
{
    AUTO_MANIFEST struct manifest found = {0};
    struct timespec tick;
    struct error err;
    bool disk = !strcmp(root, LAYOUT_TREE_ROOT);
    int64_t made_at = survey_now();
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    if (scan_tree(job, folder, disk ? SCAN_DISK : SCAN_FOLDER, &found, &err))
        return;
    /* A write in the tick in which a file was made could keep its stamp. */
    for (int ticks = 0; ticks < 3 && survey_now() <= made_at + tick.tv_nsec; ticks++)
        usleep(tick.tv_nsec / 1000);
    int64_t since = survey_now();
    for (size_t i = 0, k = 0; i < found.count; i++) {
        struct manifest_entry *entry = &found.entries[i];
        int order = 1;
        while (k < known->count && (order = strcmp(known->entries[k].path, entry->path)) < 0)
            k++;
        if (order || known->entries[k].kind != entry->kind || known->entries[k].size != entry->size ||
            entry->changed >= since)
            entry->changed = 0;
        else
            content_adopt(entry, &known->entries[k]);
        /* A file that is to be read again has no chunks. A large one decodes only if marked as chunked. */
        entry->chunked |= !entry->changed && entry->kind == ENTRY_REGULAR;
    }
    cache_save(path, root, &found, extra);
}
