#include "paddock/manifest/manifest.h"

#include "paddock/base/json.h"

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
        free(manifest->entries[i].chunks);
    }
    free(manifest->entries);
    *manifest = (struct manifest){0};
}

static int add_name_bytes(struct manifest *manifest, size_t size, struct error *err)
{
    if (manifest->count > MANIFEST_ENTRIES_MAX || (manifest->name_bytes += size) > MANIFEST_NAME_BYTES_MAX)
        return fail(err, "too_large",
                    "A tree may have %d entries, with %zu MiB of names. Remove some, or name a folder in it.",
                    MANIFEST_ENTRIES_MAX, MANIFEST_NAME_BYTES_MAX / MIB);
    return 0;
}

int manifest_add(struct manifest *manifest, const struct manifest_entry *entry, struct error *err)
{
    /* The limit on a tree's bytes counts a hard-linked file once, but each of its names lists its chunks. */
    size_t chunks = manifest_chunk_count(entry),
           chunk_bytes = chunks > 1 ? chunks * sizeof *entry->chunks : 0;
    if (add_name_bytes(manifest,
                       strlen(entry->path) + (entry->target ? strlen(entry->target) : 0) + chunk_bytes, err))
        return -1;
    if (manifest->count == manifest->room) {
        manifest->room = manifest->room * 2 + 64;
        manifest->entries = must(reallocarray(manifest->entries, manifest->room, sizeof *entry));
    }
    struct manifest_entry *copy = &manifest->entries[manifest->count++];
    *copy = *entry;
    copy->path = xstrdup(entry->path);
    copy->target = entry->target ? xstrdup(entry->target) : NULL;
    copy->chunks =
        entry->chunks && chunk_bytes ? memcpy(xcalloc(chunk_bytes), entry->chunks, chunk_bytes) : NULL;
    return 0;
}

int manifest_link(struct manifest *manifest, const char *path, const char *first, struct error *err)
{
    if (add_name_bytes(manifest, strlen(first), err))
        return -1;
    manifest_find(manifest, path)->target = xstrdup(first);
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
    return entry->kind == ENTRY_REGULAR ? (entry->size + MANIFEST_CHUNK_SIZE - 1) / MANIFEST_CHUNK_SIZE : 0;
}

size_t manifest_chunk(const struct manifest_entry *entry, size_t index, const struct digest **digest)
{
    static const struct digest zeros;
    uint64_t left = entry->size - index * MANIFEST_CHUNK_SIZE;
    *digest = entry->chunks ? &entry->chunks[index] : &entry->digest;
    if (digest_equal(*digest, &zeros))
        *digest = NULL;
    return left < MANIFEST_CHUNK_SIZE ? left : MANIFEST_CHUNK_SIZE;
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
