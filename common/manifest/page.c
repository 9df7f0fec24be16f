/* The stored form of a manifest's entries. Pages are written in format 3, and read in that or format 2. */
#include "paddock/manifest/manifest.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>

#define FORMAT_3 0x83 /* a page's first byte. In format 2 that is a kind */
#define HEAD_SIZE 96
#define CHUNK_BYTES (8 + 4 + sizeof(struct digest))
#define FORMAT_2_CHUNK (4 * MIB)

enum flag { FLAG_DIRTY = 1, FLAG_CHUNKED = 2, FLAG_OPAQUE = 4, FLAGS_ALL = 7 };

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

static void put_text(struct evbuffer *page, const char *text)
{
    evbuffer_add(page, text ? text : "", text ? strlen(text) + 1 : 1);
}

void manifest_encode(struct evbuffer *page, const struct manifest_entry *entry, bool with_stamp)
{
    unsigned char head[HEAD_SIZE], *at = head;
    if (!evbuffer_get_length(page))
        at = put(at, FORMAT_3, 1);
    at = put(at, entry->kind, 1);
    at = put(at, entry->git, 1);
    at = put(at, entry->dirty * FLAG_DIRTY | entry->chunked * FLAG_CHUNKED | entry->opaque * FLAG_OPAQUE, 1);
    at = put(at, entry->type << 12 | entry->mode, 2);
    at = put(at, entry->uid, 4);
    at = put(at, entry->gid, 4);
    at = put(at, entry->size, 8);
    at = put(at, entry->modified, 8);
    if (with_stamp)
        at = put(put(at, entry->inode, 4), entry->changed, 8);
    at = mempcpy(at, &entry->digest, sizeof entry->digest);
    at = put(put(at, entry->attributes_size, 4), entry->chunk_count, 4);
    evbuffer_add(page, head, at - head);
    put_text(page, entry->path);
    put_text(page, entry->target);
    put_text(page, entry->first);
    if (entry->attributes_size)
        evbuffer_add(page, entry->attributes, entry->attributes_size);
    for (size_t i = 0; i < entry->chunk_count; i++) {
        const struct chunk *chunk = &entry->chunks[i];
        memcpy(put(put(head, chunk->offset, 8), chunk->size, 4), &chunk->digest, sizeof chunk->digest);
        evbuffer_add(page, head, CHUNK_BYTES);
    }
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

static struct digest take_digest(struct cursor *cursor)
{
    const struct digest *digest = take(cursor, sizeof *digest);
    return digest ? *digest : (struct digest){0};
}

static char *take_text(struct cursor *cursor)
{
    return take(cursor, strnlen((const char *)cursor->at, cursor->left) + 1);
}

static char *take_optional_text(struct cursor *cursor)
{
    char *text = take_text(cursor);
    return text && *text ? text : NULL;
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

static bool has_sound_contents(const struct manifest_entry *entry)
{
    uint64_t reached = 0;
    if (!entry->chunked)
        return !entry->chunk_count && (entry->kind != ENTRY_REGULAR || entry->size <= MANIFEST_BLOB_MAX);
    for (size_t i = 0; i < entry->chunk_count; i++) {
        const struct chunk *chunk = &entry->chunks[i];
        if (chunk->offset < reached || chunk->offset > entry->size || !chunk->size ||
            chunk->size > MANIFEST_BLOB_MAX || chunk->size > entry->size - chunk->offset)
            return false;
        reached = chunk->offset + chunk->size;
    }
    return entry->kind == ENTRY_REGULAR && entry->size <= INT64_MAX;
}

static bool has_sound_attributes(const struct manifest_entry *entry)
{
    size_t at = 0;
    for (struct attribute attribute; manifest_next_attribute(entry, &at, &attribute);)
        if (!manifest_keeps_attribute(attribute.name))
            return false;
    return at == entry->attributes_size && at <= MANIFEST_ATTRIBUTES_MAX;
}

/* A folder's old name is a path from the overlay's root, or a name beside it. */
static bool has_sound_target(const struct manifest_entry *entry)
{
    const char *target = entry->target;
    if (entry->kind == ENTRY_SYMLINK)
        return target && strlen(target) < PATH_MAX;
    return !target || (entry->kind == ENTRY_DIRECTORY && manifest_is_plain_path(target + (*target == '/')) &&
                       (*target == '/' || !strchr(target, '/')));
}

static bool is_sound(const struct manifest_entry *entry)
{
    bool folder = entry->kind == ENTRY_DIRECTORY;
    bool special =
        entry->type == DT_FIFO || entry->type == DT_SOCK || entry->type == DT_CHR || entry->type == DT_BLK;
    if (entry->kind > ENTRY_SPECIAL || entry->git > ENTRY_GIT_UNTRACKED || (entry->opaque && !folder) ||
        (entry->type && (!special || entry->kind != ENTRY_SPECIAL)) ||
        (*entry->path ? !manifest_is_plain_path(entry->path) : !folder))
        return false;
    if (entry->first &&
        (folder || !manifest_is_plain_path(entry->first) || strcmp(entry->first, entry->path) >= 0))
        return false;
    return has_sound_target(entry) && has_sound_contents(entry) && has_sound_attributes(entry);
}

/* What the two formats share. */
static bool take_head(struct cursor *cursor, bool with_stamp, struct manifest_entry *entry)
{
    entry->kind = take_number(cursor, 1);
    entry->git = take_number(cursor, 1);
    uint64_t flags = take_number(cursor, 1), mode = take_number(cursor, 2);
    entry->dirty = flags & FLAG_DIRTY;
    entry->chunked = flags & FLAG_CHUNKED;
    entry->opaque = flags & FLAG_OPAQUE;
    entry->type = mode >> 12;
    entry->mode = mode & 07777;
    entry->uid = take_number(cursor, 4);
    entry->gid = take_number(cursor, 4);
    entry->size = take_number(cursor, 8);
    entry->modified = (int64_t)take_number(cursor, 8);
    entry->inode = take_number(cursor, with_stamp ? 4 : 0);
    entry->changed = (int64_t)take_number(cursor, with_stamp ? 8 : 0);
    entry->digest = take_digest(cursor);
    return flags <= FLAGS_ALL;
}

static bool take_rest(struct cursor *cursor, struct manifest_entry *entry)
{
    entry->attributes_size = take_number(cursor, 4);
    entry->chunk_count = take_number(cursor, 4);
    entry->path = take_text(cursor);
    entry->target = take_optional_text(cursor);
    entry->first = take_optional_text(cursor);
    entry->attributes = take(cursor, entry->attributes_size);
    if (entry->chunk_count > MANIFEST_CHUNKS_MAX || entry->chunk_count > cursor->left / CHUNK_BYTES)
        return false;
    entry->chunks = entry->chunk_count ? xcalloc(entry->chunk_count * sizeof *entry->chunks) : NULL;
    for (size_t i = 0; i < entry->chunk_count; i++) {
        entry->chunks[i].offset = take_number(cursor, 8);
        entry->chunks[i].size = take_number(cursor, 4);
        entry->chunks[i].digest = take_digest(cursor);
    }
    return true;
}

/* It lists a digest for every 4 MiB of a larger file, with zeros for a hole. */
static bool take_rest_of_format_2(struct cursor *cursor, struct manifest_entry *entry)
{
    bool file = entry->kind == ENTRY_REGULAR;
    entry->path = take_text(cursor);
    *(file ? &entry->first : &entry->target) = take_optional_text(cursor);
    if (!(entry->chunked = file && entry->size > FORMAT_2_CHUNK))
        return true;
    uint64_t count = (entry->size - 1) / FORMAT_2_CHUNK + 1;
    if (count > MANIFEST_CHUNKS_MAX || count > cursor->left / sizeof(struct digest))
        return false;
    entry->chunks = xcalloc(count * sizeof *entry->chunks);
    for (uint64_t offset = 0; offset < entry->size; offset += FORMAT_2_CHUNK) {
        uint64_t left = entry->size - offset;
        struct chunk chunk = {offset, left < FORMAT_2_CHUNK ? left : FORMAT_2_CHUNK, take_digest(cursor)};
        if (!digest_is_zero(&chunk.digest))
            entry->chunks[entry->chunk_count++] = chunk;
    }
    return true;
}

int manifest_decode(struct manifest *manifest, const void *page, size_t size, bool with_stamps,
                    struct error *err)
{
    struct cursor cursor = {page, size, false};
    bool is_format_3 = size && *cursor.at == FORMAT_3;
    if (is_format_3)
        take(&cursor, 1);
    while (cursor.left) {
        struct manifest_entry entry = {0}; /* but for its chunks, it points into the page */
        bool taken = take_head(&cursor, with_stamps, &entry) &&
                     (is_format_3 ? take_rest(&cursor, &entry) : take_rest_of_format_2(&cursor, &entry));
        bool is_malformed =
            !taken || cursor.overrun || !is_sound(&entry) ||
            (manifest->count && strcmp(manifest->entries[manifest->count - 1].path, entry.path) >= 0);
        int failed = is_malformed ? fail(err, "internal", "a manifest is malformed")
                                  : manifest_add(manifest, &entry, err);
        free(entry.chunks);
        if (failed)
            return -1;
    }
    return 0;
}
