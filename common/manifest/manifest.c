#include "paddock/manifest/manifest.h"

#include "paddock/base/json.h"

#include <dirent.h>
#include <openssl/evp.h>
#include <sodium/utils.h>
#include <string.h>

struct digest digest_of(const void *data, size_t size)
{
    struct digest digest;
    if (!EVP_Digest(data, size, digest.bytes, NULL, EVP_sha256(), NULL))
        abort();
    return digest;
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return !memcmp(a, b, sizeof *a);
}

bool digest_is_zero(const struct digest *digest)
{
    return digest_equal(digest, &(struct digest){0});
}

char *digest_text(const struct digest *digest, char text[DIGEST_TEXT_SIZE])
{
    static const char prefix[7] = "sha256:";
    memcpy(text, prefix, sizeof prefix);
    sodium_bin2hex(text + sizeof prefix, DIGEST_TEXT_SIZE - sizeof prefix, digest->bytes, sizeof *digest);
    return text;
}

void manifest_clear(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++) {
        free(manifest->entries[i].path);
        free(manifest->entries[i].target);
        free(manifest->entries[i].first);
        free(manifest->entries[i].chunks);
        free(manifest->entries[i].attributes);
    }
    free(manifest->entries);
    *manifest = (struct manifest){0};
}

int manifest_check_room(const struct manifest *manifest, size_t bytes, struct error *err)
{
    if (manifest->count > MANIFEST_ENTRIES_MAX || manifest->name_bytes + bytes > MANIFEST_NAME_BYTES_MAX)
        return fail(err, "too_large", "A tree may have %d entries, with %zu MiB of names. Remove some.",
                    MANIFEST_ENTRIES_MAX, MANIFEST_NAME_BYTES_MAX / MIB);
    return 0;
}

int manifest_charge(struct manifest *manifest, size_t bytes, struct error *err)
{
    manifest->name_bytes += bytes;
    return manifest_check_room(manifest, 0, err);
}

static void make_room(struct manifest *manifest, size_t more)
{
    if (manifest->count + more <= manifest->room)
        return;
    manifest->room = manifest->room * 2 + more + 15;
    manifest->entries = must(reallocarray(manifest->entries, manifest->room, sizeof *manifest->entries));
}

static void *copy_of(const void *data, size_t size)
{
    return size ? memcpy(must(malloc(size)), data, size) : NULL;
}

static size_t size_of(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

int manifest_add(struct manifest *manifest, const struct manifest_entry *entry, struct error *err)
{
    size_t path = size_of(entry->path), target = size_of(entry->target), first = size_of(entry->first),
           chunks = entry->chunk_count * sizeof *entry->chunks;
    if (manifest_charge(manifest, path + target + first + chunks + entry->attributes_size, err))
        return -1;
    make_room(manifest, 1);
    struct manifest_entry *copy = &manifest->entries[manifest->count++];
    *copy = *entry;
    copy->path = copy_of(entry->path, path);
    copy->target = copy_of(entry->target, target);
    copy->first = copy_of(entry->first, first);
    copy->chunks = copy_of(entry->chunks, chunks);
    copy->attributes = copy_of(entry->attributes, entry->attributes_size);
    return 0;
}

int manifest_append(struct manifest *manifest, struct manifest *more, struct error *err)
{
    size_t bytes = more->name_bytes;
    make_room(manifest, more->count);
    for (size_t i = 0; i < more->count; i++)
        manifest->entries[manifest->count++] = more->entries[i];
    more->count = 0;
    manifest_clear(more);
    return manifest_charge(manifest, bytes, err);
}

static int by_file(const void *first, const void *second)
{
    const struct file_name *a = first, *b = second;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return strcmp(a->path, b->path);
}

int manifest_link(struct manifest *manifest, struct file_name *names, size_t count, struct error *err)
{
    if (count)
        qsort(names, count, sizeof *names, by_file);
    for (size_t first = 0, i = 1; i < count; i++) {
        if (names[i].device != names[first].device || names[i].inode != names[first].inode)
            first = i;
        else if (manifest_charge(manifest, size_of(names[first].path), err))
            return -1;
        else if (strcmp(names[i].path, names[first].path) != 0) {
            struct manifest_entry *entry = manifest_find(manifest, names[i].path);
            free(entry->first);
            entry->first = xstrdup(names[first].path);
        }
    }
    return 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct manifest_entry *)a)->path, ((const struct manifest_entry *)b)->path);
}

void manifest_sort(struct manifest *manifest)
{
    if (manifest->count)
        qsort(manifest->entries, manifest->count, sizeof *manifest->entries, by_path);
}

struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path)
{
    struct manifest_entry key = {.path = (char *)path};
    return manifest->count ? bsearch(&key, manifest->entries, manifest->count, sizeof key, by_path) : NULL;
}

size_t manifest_chunk_count(const struct manifest_entry *entry)
{
    return entry->chunked ? entry->chunk_count : entry->kind == ENTRY_REGULAR && entry->size;
}

struct chunk manifest_chunk(const struct manifest_entry *entry, size_t index)
{
    return entry->chunked ? entry->chunks[index] : (struct chunk){0, (uint32_t)entry->size, entry->digest};
}

uint64_t manifest_data_bytes(const struct manifest *manifest)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        for (size_t chunk = 0; !entry->first && chunk < manifest_chunk_count(entry); chunk++)
            bytes += manifest_chunk(entry, chunk).size;
    }
    return bytes;
}

bool manifest_is_whiteout(const struct manifest_entry *entry)
{
    return entry->kind == ENTRY_SPECIAL && entry->type == DT_CHR && !entry->size;
}

bool manifest_is_git_path(const char *path)
{
    for (const char *found = path; (found = strstr(found, ".git")); found++)
        if ((found == path || found[-1] == '/') && (!found[4] || found[4] == '/'))
            return true;
    return false;
}

bool manifest_is_listed(const struct manifest_entry *entry)
{
    return *entry->path && entry->kind != ENTRY_SPECIAL && !manifest_is_git_path(entry->path);
}

const char *manifest_kind_name(const struct manifest_entry *entry)
{
    static const char *const names[] = {"directory", "regular", "symlink", "missing", "special"};
    return names[entry->kind];
}

const char *manifest_git_name(const struct manifest_entry *entry)
{
    static const char *const names[] = {"none", "tracked", "untracked"};
    return names[entry->git];
}

void manifest_set_name(json_t *object, const char *name, const char *bytes)
{
    if (!json_object_set_new(object, name, json_string(bytes)))
        return;
    AUTO_FREE char *exact = xprintf("%s_base64", name);
    json_object_set_new(object, name, json_from_bytes(bytes, strlen(bytes)));
    json_object_set_new(object, exact, json_base64(bytes, strlen(bytes)));
}
