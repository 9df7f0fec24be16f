/* A manifest: a tree's entries, sorted by path, and the pages in which they are stored. docs/snapshots.md has
 * the format. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/memory.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

#define MANIFEST_SCHEMA_VERSION 2
#define MANIFEST_ENTRIES_MAX 1000000
#define MANIFEST_NAME_BYTES_MAX (256 * MIB)
#define MANIFEST_PATH_MAX 4000
#define MANIFEST_DEPTH_MAX 256
#define MANIFEST_BYTES_MAX (32 * 1024 * (uint64_t)MIB)
#define MANIFEST_CHUNK_SIZE (4 * MIB)
#define MANIFEST_PACK_MAX (16 * MIB)
#define MANIFEST_USER UINT32_MAX /* as an owner or group: the image's user, whoever that is */

#define DIGEST_TEXT_SIZE 72
#define AUTO_MANIFEST __attribute__((cleanup(manifest_clear)))

struct digest {
    unsigned char bytes[32];
};

enum entry_kind { ENTRY_DIRECTORY, ENTRY_REGULAR, ENTRY_SYMLINK, ENTRY_MISSING, ENTRY_SPECIAL };
enum entry_git { ENTRY_GIT_NONE, ENTRY_GIT_TRACKED, ENTRY_GIT_UNTRACKED };

struct manifest_entry {
    char *path;   /* relative to the root, which is "" and comes first */
    char *target; /* a link's text; for a file, the first path that it is hard-linked with; or NULL */
    struct digest *chunks; /* only for a file of more than one. All zeros stands for a chunk of zeros. */
    struct digest digest;
    uint64_t size;
    int64_t modified; /* nanoseconds; 0 for a folder */
    uint32_t mode, uid, gid;
    uint8_t kind, git;
    bool dirty;

    /* The stamp by which an unchanged file is known. It is kept in caches, and never in the store. */
    uint32_t inode;
    int64_t changed;
};

/* A zeroed one is empty. It owns what its entries point to. */
struct manifest {
    struct manifest_entry *entries;
    size_t count, room, name_bytes;
};

struct digest digest_of(const void *data, size_t size);
bool digest_equal(const struct digest *a, const struct digest *b);
/* "sha256:" and hex. Returns `text`. */
char *digest_text(const struct digest *digest, char text[DIGEST_TEXT_SIZE]);

void manifest_clear(struct manifest *manifest);
/* Appends a copy. Past a limit it fails with `too_large`. */
MUST_CHECK int manifest_add(struct manifest *manifest, const struct manifest_entry *entry, struct error *err);
/* Makes the file at `path`, in a sorted manifest, another name of `first`. It fails as manifest_add does. */
MUST_CHECK int manifest_link(struct manifest *manifest, const char *path, const char *first,
                             struct error *err);
void manifest_sort(struct manifest *manifest);
struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path);

size_t manifest_chunk_count(const struct manifest_entry *entry);
/* Gives the size of a file's chunk. `digest` becomes NULL if it is all zeros, and so is not stored. */
size_t manifest_chunk(const struct manifest_entry *entry, size_t index, const struct digest **digest);
/* Whether it is relative and not too long, with no empty, "." or ".." part. */
bool manifest_is_plain_path(const char *path);
/* Whether the path is a .git or lies in one. */
bool manifest_is_git_path(const char *path);
/* Whether it is an entry to the API: not the root, a special file or part of a .git. */
bool manifest_is_listed(const struct manifest_entry *entry);
const char *manifest_kind_name(const struct manifest_entry *entry);
const char *manifest_git_name(const struct manifest_entry *entry);
/* Sets "path", and "path_base64" too if the bytes are not UTF-8. The same for another `name`. */
void manifest_set_name(json_t *object, const char *name, const char *bytes);

void manifest_encode(struct evbuffer *out, const struct manifest_entry *entry, bool with_stamp);
/* Appends the entries of a page, which must follow those that the manifest has. */
MUST_CHECK int manifest_decode(struct manifest *manifest, const void *page, size_t size, bool with_stamps,
                               struct error *err);
