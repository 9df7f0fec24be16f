/* A manifest: a tree's entries, sorted by path, and the pages in which they are stored. docs/store-format.md
 * has the format. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/memory.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

#define MANIFEST_SCHEMA_VERSION 2 /* of a snapshot's revision, which does not depend on how it is stored */
#define MANIFEST_ENTRIES_MAX 1000000
#define MANIFEST_NAME_BYTES_MAX (256 * MIB)
#define MANIFEST_PATH_MAX 32000
#define MANIFEST_SNAPSHOT_PATH_MAX 4000
#define MANIFEST_SNAPSHOT_DEPTH_MAX 256
#define MANIFEST_ATTRIBUTES_MAX (64 * KIB)
#define MANIFEST_CHUNKS_MAX 80000 /* of one file, so that its entry fits in a blob */
#define MANIFEST_BLOB_MAX (4 * MIB)
#define MANIFEST_PACK_MAX (16 * MIB)
#define MANIFEST_USER UINT32_MAX /* as an owner or group: the image's user, whoever that is */

#define DIGEST_TEXT_SIZE 72
#define AUTO_MANIFEST __attribute__((cleanup(manifest_clear)))

struct digest {
    unsigned char bytes[32];
};

/* A part of a file. What no chunk covers is zeros. */
struct chunk {
    uint64_t offset;
    uint32_t size;
    struct digest digest;
};

struct attribute {
    const char *name;
    const void *value;
    size_t size;
};

enum entry_kind { ENTRY_DIRECTORY, ENTRY_REGULAR, ENTRY_SYMLINK, ENTRY_MISSING, ENTRY_SPECIAL };
enum entry_git { ENTRY_GIT_NONE, ENTRY_GIT_TRACKED, ENTRY_GIT_UNTRACKED };

struct manifest_entry {
    char *path;           /* relative to the root, which is "" and comes first */
    char *target;         /* a link's text; for a folder that an overlay renamed, its old name; or NULL */
    char *first;          /* the first path that it is hard-linked with, or NULL */
    struct chunk *chunks; /* if it is `chunked`; any other file is one blob, named by `digest` */
    unsigned char *attributes; /* the extended ones: see manifest_next_attribute */
    struct digest digest;      /* of all the contents. In a checkpoint, a chunked file's may be zeros */
    uint64_t size;             /* for a device, its number */
    int64_t modified;          /* nanoseconds; in a snapshot, 0 but for files */
    uint32_t mode, uid, gid, chunk_count, attributes_size;
    uint8_t kind, git;
    uint8_t type; /* of a special file, as in a directory entry: DT_FIFO and so on */
    bool dirty, chunked;
    bool opaque; /* a folder of an overlay that hides the one beneath it */

    /* The stamp by which an unchanged file is known. It is kept in caches, and never in the store. */
    uint32_t inode;
    int64_t changed;
};

/* A zeroed one is empty. It owns what its entries point to. */
struct manifest {
    struct manifest_entry *entries;
    size_t count, room, name_bytes;
};

/* One name of a file that may have several. */
struct file_name {
    uint64_t device, inode;
    const char *path;
};

struct digest digest_of(const void *data, size_t size);
bool digest_equal(const struct digest *a, const struct digest *b);
bool digest_is_zero(const struct digest *digest);
/* "sha256:" and hex. Returns `text`. */
char *digest_text(const struct digest *digest, char text[DIGEST_TEXT_SIZE]);

void manifest_clear(struct manifest *manifest);
/* Fails with `too_large` if that many more bytes would pass a limit. */
MUST_CHECK int manifest_check_room(const struct manifest *manifest, size_t bytes, struct error *err);
/* Counts bytes that an entry has gained. Past a limit it fails with `too_large`, as do the next three. */
MUST_CHECK int manifest_charge(struct manifest *manifest, size_t bytes, struct error *err);
/* Appends a copy. */
MUST_CHECK int manifest_add(struct manifest *manifest, const struct manifest_entry *entry, struct error *err);
/* Moves the entries of `more` to the end. */
MUST_CHECK int manifest_append(struct manifest *manifest, struct manifest *more, struct error *err);
/* Sets `first` in a sorted manifest, for those of the names that share a file. It sorts the names. */
MUST_CHECK int manifest_link(struct manifest *manifest, struct file_name *names, size_t count,
                             struct error *err);
void manifest_sort(struct manifest *manifest);
struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path);

/* The blobs that hold a file's contents, in order. */
size_t manifest_chunk_count(const struct manifest_entry *entry);
struct chunk manifest_chunk(const struct manifest_entry *entry, size_t index);
/* Their bytes, over all files. A hard-linked one counts once. */
uint64_t manifest_data_bytes(const struct manifest *manifest);

/* Whether a manifest may hold an extended attribute of this name. An overlay's own are never among them. */
bool manifest_keeps_attribute(const char *name);
void manifest_add_attribute(struct manifest_entry *entry, const struct attribute *attribute);
/* Steps through them, from `*at` = 0. */
bool manifest_next_attribute(const struct manifest_entry *entry, size_t *at, struct attribute *attribute);

/* Whether it is what an overlay leaves in place of a deleted file. */
bool manifest_is_whiteout(const struct manifest_entry *entry);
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

/* Appends to a page, which it begins if `page` is empty. */
void manifest_encode(struct evbuffer *page, const struct manifest_entry *entry, bool with_stamp);
/* Appends the entries of a page of either format, which must follow those that the manifest has. */
MUST_CHECK int manifest_decode(struct manifest *manifest, const void *page, size_t size, bool with_stamps,
                               struct error *err);
