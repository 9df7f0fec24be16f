/* The stored form of a manifest's entries. */
#include "paddock/manifest/manifest.h"

#include <limits.h>
#include <string.h>

#define HEAD_SIZE 80

struct cursor {
    const unsigned char *at;
    size_t left;
    bool overrun;
};

static unsigned char *put(unsigned char *at, uint64_t value, size_t size)
{
    for (size_t i = size; i--; value >>= 8)
        at[i] = value & 0xff;
    return at + size;
}

void manifest_encode(struct evbuffer *out, const struct manifest_entry *entry, bool with_stamp)
{
    unsigned char head[HEAD_SIZE], *at = head;
    const char *target = entry->target ? entry->target : "";
    at = put(at, entry->kind, 1);
    at = put(at, entry->git, 1);
    at = put(at, entry->dirty, 1);
    at = put(at, entry->mode, 2);
    at = put(at, entry->uid, 4);
    at = put(at, entry->gid, 4);
    at = put(at, entry->size, 8);
    at = put(at, entry->modified, 8);
    if (with_stamp)
        at = put(put(at, entry->inode, 4), entry->changed, 8);
    at = mempcpy(at, &entry->digest, sizeof entry->digest);
    evbuffer_add(out, head, at - head);
    evbuffer_add(out, entry->path, strlen(entry->path) + 1);
    evbuffer_add(out, target, strlen(target) + 1);
    if (entry->chunks)
        evbuffer_add(out, entry->chunks, manifest_chunk_count(entry) * sizeof *entry->chunks);
}

static void *take(struct cursor *cursor, size_t size)
{
    if (size > cursor->left) {
        cursor->overrun = true;
        return NULL;
    }
    cursor->at += size;
    cursor->left -= size;
    return (void *)(cursor->at - size);
}

static uint64_t take_number(struct cursor *cursor, size_t size)
{
    const unsigned char *bytes = take(cursor, size);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static char *take_text(struct cursor *cursor)
{
    return take(cursor, strnlen((const char *)cursor->at, cursor->left) + 1);
}

bool manifest_is_plain_path(const char *path)
{
    if (strlen(path) > MANIFEST_PATH_MAX)
        return false;
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        if (!*(path += length))
            return true;
    }
}

static bool is_sound(const struct manifest_entry *entry)
{
    if (entry->kind > ENTRY_SPECIAL || entry->git > ENTRY_GIT_UNTRACKED || entry->mode > 07777 ||
        (*entry->path ? !manifest_is_plain_path(entry->path) : entry->kind != ENTRY_DIRECTORY))
        return false;
    if (entry->kind == ENTRY_SYMLINK)
        return entry->target && strlen(entry->target) < PATH_MAX;
    return !entry->target || (entry->kind == ENTRY_REGULAR && manifest_is_plain_path(entry->target) &&
                              strcmp(entry->target, entry->path) < 0);
}

/* The entry points into the page. */
static bool take_entry(struct cursor *cursor, bool with_stamp, struct manifest_entry *entry)
{
    entry->kind = take_number(cursor, 1);
    entry->git = take_number(cursor, 1);
    entry->dirty = take_number(cursor, 1);
    entry->mode = take_number(cursor, 2);
    entry->uid = take_number(cursor, 4);
    entry->gid = take_number(cursor, 4);
    entry->size = take_number(cursor, 8);
    entry->modified = (int64_t)take_number(cursor, 8);
    entry->inode = take_number(cursor, with_stamp ? 4 : 0);
    entry->changed = (int64_t)take_number(cursor, with_stamp ? 8 : 0);
    const struct digest *digest = take(cursor, sizeof *digest);
    entry->path = take_text(cursor);
    char *target = take_text(cursor);
    if (!digest || !entry->path || !target || entry->size > MANIFEST_BYTES_MAX)
        return false;
    entry->digest = *digest;
    entry->target = *target ? target : NULL;
    size_t chunks = manifest_chunk_count(entry);
    entry->chunks = chunks > 1 ? take(cursor, chunks * sizeof *entry->chunks) : NULL;
    return !cursor->overrun && is_sound(entry);
}

int manifest_decode(struct manifest *manifest, const void *page, size_t size, bool with_stamps,
                    struct error *err)
{
    for (struct cursor cursor = {page, size, false}; cursor.left;) {
        struct manifest_entry entry;
        if (!take_entry(&cursor, with_stamps, &entry) ||
            (manifest->count && strcmp(manifest->entries[manifest->count - 1].path, entry.path) >= 0))
            return fail(err, "internal", "a snapshot's manifest is malformed");
        if (manifest_add(manifest, &entry, err))
            return -1;
    }
    return 0;
}
