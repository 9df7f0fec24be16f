/* Reads and hashes the contents of files. A file that is shorter than was thought fails with `conflict`. */
#pragma once

#include "worker/uplink/tree_job.h"

#include <stdatomic.h>

struct hashing {
    unsigned char *buffer;    /* of MANIFEST_BLOB_MAX */
    bool whole;               /* a chunked file gets its own digest too, which means hashing its holes */
    _Atomic int64_t *allowed; /* the bytes that may still be hashed, or NULL */
};

/* Reads exactly this part of a file below the root. */
MUST_CHECK int content_read(int root, const char *path, uint64_t offset, void *data, size_t size,
                            struct error *err);
/* Sets the digests of an entry, from a file of its size. */
MUST_CHECK int content_hash(int fd, struct manifest_entry *entry, const struct hashing *hashing,
                            struct error *err);
/* Gives an entry what reading another has found: its digests, extended attributes and overlay's marks. */
void content_adopt(struct manifest_entry *entry, const struct manifest_entry *from);
/* Whether two entries, of which either may be NULL, have the same kind, mode and contents. */
bool content_same(const struct manifest_entry *a, const struct manifest_entry *b);
/* Fails for the reason in errno. If that says that the path now leads elsewhere, the code is `conflict`. */
int content_fail(const char *verb, const char *path, struct error *err);
