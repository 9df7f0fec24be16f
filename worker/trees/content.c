#include "worker/trees/content.h"

#include "paddock/base/file.h"
#include "worker/trees/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A small edit of a large file stores one chunk again. A file that would have too many chunks of this size
 * gets chunks of MANIFEST_BLOB_MAX instead. */
#define CHUNK_SIZE (512 * KIB)

static int changed(const char *path, struct error *err)
{
    return fail(err, "conflict", "%.300s changed while it was read. Try again.", path);
}

int content_fail(const char *verb, const char *path, struct error *err)
{
    static const int moved[] = {ENOENT, ENOTDIR, ELOOP, ENXIO, EISDIR, ESPIPE, EINVAL, ENODATA, EACCES};
    for (size_t i = 0; i < COUNT(moved); i++)
        if (errno == moved[i])
            return changed(path, err);
    return fail_errno(err, "%s %.300s", verb, path);
}

static int read_part(int fd, const char *path, uint64_t offset, void *data, size_t size, struct error *err)
{
    ssize_t got = fd < 0 ? -1 : pread(fd, data, size, (off_t)offset);
    if (got < 0)
        return content_fail("read", path, err);
    return (size_t)got == size ? 0 : changed(path, err);
}

int content_read(int root, const char *path, uint64_t offset, void *data, size_t size, struct error *err)
{
    AUTO_CLOSE int fd = beneath_open(root, path, O_RDONLY);
    return read_part(fd, path, offset, data, size, err);
}

static int spend(const struct hashing *hashing, const char *path, uint64_t bytes, struct error *err)
{
    if (!hashing->allowed || atomic_fetch_sub(hashing->allowed, (int64_t)bytes) >= (int64_t)bytes)
        return 0;
    return fail(err, "too_large", "Sparse files such as %.300s spread over too many bytes. Remove some.",
                path);
}

static int hash_zeros(EVP_MD_CTX *whole, const struct hashing *hashing, const char *path, uint64_t bytes,
                      struct error *err)
{
    static const unsigned char zeros[16 * KIB];
    if (whole && spend(hashing, path, bytes, err))
        return -1;
    for (; whole && bytes; bytes -= MIN(bytes, sizeof zeros))
        EVP_DigestUpdate(whole, zeros, MIN(bytes, sizeof zeros));
    return 0;
}

static int add_chunk(struct manifest_entry *entry, struct chunk chunk, struct error *err)
{
    if (entry->chunk_count == MANIFEST_CHUNKS_MAX)
        return fail(err, "too_large", "A file may hold %zu GiB. Remove or split %.300s",
                    MANIFEST_CHUNKS_MAX * MANIFEST_BLOB_MAX / MIB / KIB, entry->path);
    if (powerof2(entry->chunk_count))
        entry->chunks = must(reallocarray(entry->chunks, MAX(2 * entry->chunk_count, 1), sizeof chunk));
    entry->chunks[entry->chunk_count++] = chunk;
    return 0;
}

/* Holes are not read: that would fill the host's memory with zeros. */
static int hash_chunks(int fd, struct manifest_entry *entry, const struct hashing *hashing, EVP_MD_CTX *whole,
                       struct error *err)
{
    uint64_t step = entry->size <= MANIFEST_CHUNKS_MAX * CHUNK_SIZE ? CHUNK_SIZE : MANIFEST_BLOB_MAX,
             done = 0;
    unsigned char *data = hashing->buffer;
    while (done < entry->size) {
        off_t next = lseek(fd, (off_t)done, SEEK_DATA);
        if (next < 0 && errno != ENXIO)
            return content_fail("read", entry->path, err);
        if (next < 0 || (uint64_t)next >= entry->size)
            break;
        struct chunk chunk = {.offset = next - next % step};
        chunk.size = MIN(step, entry->size - chunk.offset);
        if (hash_zeros(whole, hashing, entry->path, chunk.offset - done, err) ||
            spend(hashing, entry->path, chunk.size, err) ||
            read_part(fd, entry->path, chunk.offset, data, chunk.size, err))
            return -1;
        done = chunk.offset + chunk.size;
        if (whole)
            EVP_DigestUpdate(whole, data, chunk.size);
        if (!*data && !memcmp(data, data + 1, chunk.size - 1))
            continue;
        chunk.digest = digest_of(data, chunk.size);
        if (add_chunk(entry, chunk, err))
            return -1;
    }
    return hash_zeros(whole, hashing, entry->path, entry->size - done, err);
}

int content_hash(int fd, struct manifest_entry *entry, const struct hashing *hashing, struct error *err)
{
    free(TAKE(entry->chunks));
    entry->chunk_count = 0;
    entry->digest = (struct digest){0};
    if (!(entry->chunked = entry->size > CHUNK_SIZE)) {
        if (spend(hashing, entry->path, entry->size, err) ||
            read_part(fd, entry->path, 0, hashing->buffer, entry->size, err))
            return -1;
        entry->digest = digest_of(hashing->buffer, entry->size);
        return 0;
    }
    EVP_MD_CTX *whole = hashing->whole ? must(EVP_MD_CTX_new()) : NULL;
    if (whole && !EVP_DigestInit(whole, EVP_sha256()))
        abort();
    int result = hash_chunks(fd, entry, hashing, whole, err);
    if (whole)
        EVP_DigestFinal(whole, entry->digest.bytes, NULL);
    EVP_MD_CTX_free(whole);
    return result;
}

static void *replace(void *old, const void *data, size_t size)
{
    free(old);
    return size ? memcpy(must(malloc(size)), data, size) : NULL;
}

void content_adopt(struct manifest_entry *entry, const struct manifest_entry *from)
{
    entry->digest = from->digest;
    entry->chunked = from->chunked;
    entry->chunk_count = from->chunk_count;
    entry->chunks = replace(entry->chunks, from->chunks, from->chunk_count * sizeof *from->chunks);
    entry->attributes_size = from->attributes_size;
    entry->attributes = replace(entry->attributes, from->attributes, from->attributes_size);
    entry->opaque = from->opaque;
    entry->target = replace(entry->target, from->target, from->target ? strlen(from->target) + 1 : 0);
}

bool content_same(const struct manifest_entry *a, const struct manifest_entry *b)
{
    if (!a || !b)
        return a == b;
    return a->kind == b->kind && a->mode == b->mode && digest_equal(&a->digest, &b->digest);
}
