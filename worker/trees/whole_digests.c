/* Chunks arrive in any order, and must be hashed in theirs. So they are fetched a window at a time, which may
 * span many files. */
#include "worker/trees/whole_digests.h"

#include "worker/trees/download.h"

#include <openssl/evp.h>
#include <string.h>
#include <sys/param.h>

#define WINDOW_BYTES (32 * MIB)
#define WINDOW_CHUNKS 1024
#define HOLES_MAX ((uint64_t)64 * KIB * MIB)

struct reader {
    struct tree_job *job;
    const char *tree;
    struct manifest_entry **files;
    size_t file_count;
    size_t file, chunk; /* the first chunk that no window has had */

    struct manifest_entry window; /* its chunks, as if they were one file */
    size_t taken;
    unsigned char *data;
    uint64_t holes;
};

static int fill_window(struct reader *reader, struct error *err)
{
    struct manifest_entry *window = &reader->window;
    window->size = window->chunk_count = reader->taken = 0;
    while (reader->file < reader->file_count && window->chunk_count < WINDOW_CHUNKS &&
           window->size + MANIFEST_BLOB_MAX <= WINDOW_BYTES) {
        const struct manifest_entry *file = reader->files[reader->file];
        if (reader->chunk == file->chunk_count) {
            reader->file++;
            reader->chunk = 0;
            continue;
        }
        struct chunk chunk = file->chunks[reader->chunk++];
        chunk.offset = window->size;
        window->size += chunk.size;
        window->chunks[window->chunk_count++] = chunk;
    }
    return download_file(reader->job, reader->tree, window, reader->data, err);
}

static int hash_hole(struct reader *reader, EVP_MD_CTX *whole, const char *path, uint64_t bytes,
                     struct error *err)
{
    static const unsigned char zeros[16 * KIB];
    if (bytes > HOLES_MAX - reader->holes)
        return fail(err, "too_large", "Sparse files such as /%.300s spread over too many bytes. Remove some.",
                    path);
    reader->holes += bytes;
    for (; bytes; bytes -= MIN(bytes, sizeof zeros))
        EVP_DigestUpdate(whole, zeros, MIN(bytes, sizeof zeros));
    return 0;
}

static int hash_file(struct reader *reader, EVP_MD_CTX *whole, struct manifest_entry *file, struct error *err)
{
    uint64_t done = 0;
    if (!EVP_DigestInit(whole, EVP_sha256()))
        abort();
    for (size_t i = 0; i < file->chunk_count; i++) {
        const struct chunk *chunk = &file->chunks[i];
        if (hash_hole(reader, whole, file->path, chunk->offset - done, err) ||
            (reader->taken == reader->window.chunk_count && fill_window(reader, err)))
            return -1;
        EVP_DigestUpdate(whole, reader->data + reader->window.chunks[reader->taken++].offset, chunk->size);
        done = chunk->offset + chunk->size;
    }
    if (hash_hole(reader, whole, file->path, file->size - done, err))
        return -1;
    EVP_DigestFinal(whole, file->digest.bytes, NULL);
    return 0;
}

static bool lacks_digest(const struct manifest_entry *entry, const char *prefix)
{
    return entry->kind == ENTRY_REGULAR && entry->chunked && digest_is_zero(&entry->digest) &&
           !strncmp(entry->path, prefix, strlen(prefix));
}

int whole_digests_add(struct tree_job *job, const char *tree, struct manifest *manifest, const char *prefix,
                      struct error *err)
{
    AUTO_FREE struct manifest_entry **files = xcalloc((manifest->count + 1) * sizeof(void *));
    AUTO_FREE struct chunk *chunks = xcalloc(WINDOW_CHUNKS * sizeof *chunks);
    AUTO_FREE unsigned char *data = xcalloc(WINDOW_BYTES);
    struct reader reader = {job, tree, files, .data = data,
                            .window = {.path = "", .kind = ENTRY_REGULAR, .chunked = true, .chunks = chunks}};
    for (size_t i = 0; i < manifest->count; i++)
        if (lacks_digest(&manifest->entries[i], prefix) && !manifest->entries[i].first)
            files[reader.file_count++] = &manifest->entries[i];
    EVP_MD_CTX *whole = must(EVP_MD_CTX_new());
    int result = 0;
    for (size_t i = 0; !result && i < reader.file_count; i++)
        result = hash_file(&reader, whole, files[i], err);
    EVP_MD_CTX_free(whole);
    for (size_t i = 0; i < manifest->count; i++) {
        struct manifest_entry *entry = &manifest->entries[i];
        const struct manifest_entry *first = entry->first ? manifest_find(manifest, entry->first) : NULL;
        if (first && lacks_digest(entry, prefix))
            entry->digest = first->digest;
    }
    return result;
}
