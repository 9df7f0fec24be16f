#include "worker/trees/content.h"

#include "paddock/base/file.h"
#include "worker/trees/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <unistd.h>

static int read_part(int fd, const char *path, uint64_t offset, void *data, size_t size, struct error *err)
{
    ssize_t got = fd < 0 ? -1 : pread(fd, data, size, (off_t)offset);
    if (got < 0)
        return fail_errno(err, "read %s", path);
    return (size_t)got == size ? 0
                               : fail(err, "conflict", "%.300s changed while it was read. Try again.", path);
}

int content_read(int root, const char *path, uint64_t offset, void *data, size_t size, struct error *err)
{
    AUTO_CLOSE int fd = beneath_open(root, path, O_RDONLY);
    return read_part(fd, path, offset, data, size, err);
}

/* Holes are not read: that would fill the host's memory with zeros. */
static int read_chunk(int fd, const char *path, uint64_t offset, unsigned char *data, size_t size,
                      struct error *err)
{
    off_t next = lseek(fd, (off_t)offset, SEEK_DATA);
    if (next < 0 ? errno != ENXIO : (uint64_t)next < offset + size)
        return read_part(fd, path, offset, data, size, err);
    memset(data, 0, size);
    return 0;
}

static int hash_chunks(int fd, struct manifest_entry *entry, unsigned char *buffer, struct error *err)
{
    EVP_MD_CTX *whole = must(EVP_MD_CTX_new());
    size_t count = manifest_chunk_count(entry);
    int result = EVP_DigestInit(whole, EVP_sha256()) ? 0 : fail(err, "internal", "OpenSSL has no SHA-256");
    entry->chunks = xcalloc(count * sizeof *entry->chunks);
    for (size_t i = 0; i < count && !result; i++) {
        const struct digest *unknown;
        size_t size = manifest_chunk(entry, i, &unknown);
        result = read_chunk(fd, entry->path, i * MANIFEST_CHUNK_SIZE, buffer, size, err);
        EVP_DigestUpdate(whole, buffer, size);
        if (*buffer || memcmp(buffer, buffer + 1, size - 1) != 0)
            entry->chunks[i] = digest_of(buffer, size);
    }
    EVP_DigestFinal(whole, entry->digest.bytes, NULL);
    EVP_MD_CTX_free(whole);
    return result;
}

int content_hash(int fd, struct manifest_entry *entry, struct error *err)
{
    static unsigned char buffer[MANIFEST_CHUNK_SIZE];
    free(TAKE(entry->chunks));
    if (manifest_chunk_count(entry) > 1)
        return hash_chunks(fd, entry, buffer, err);
    if (read_part(fd, entry->path, 0, buffer, entry->size, err))
        return -1;
    entry->digest = digest_of(buffer, entry->size);
    return 0;
}

void content_adopt(struct manifest_entry *entry, const struct manifest_entry *from)
{
    size_t size = manifest_chunk_count(from) * sizeof *from->chunks;
    free(entry->chunks);
    entry->digest = from->digest;
    entry->chunks = from->chunks ? memcpy(xcalloc(size), from->chunks, size) : NULL;
}

bool content_same(const struct manifest_entry *a, const struct manifest_entry *b)
{
    if (!a || !b)
        return a == b;
    return a->kind == b->kind && a->mode == b->mode && digest_equal(&a->digest, &b->digest);
}
