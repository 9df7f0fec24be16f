/* Reads and hashes the contents of files. */
#pragma once

#include "worker/uplink/tree_job.h"

/* Reads exactly this part of a file below the root. */
MUST_CHECK int content_read(int root, const char *path, uint64_t offset, void *data, size_t size,
                            struct error *err);
/* Sets the digests of an entry, from a file of its size. */
MUST_CHECK int content_hash(int fd, struct manifest_entry *entry, struct error *err);
/* Gives an entry the digests of another of the same size. */
void content_adopt(struct manifest_entry *entry, const struct manifest_entry *from);
/* Whether two entries, of which either may be NULL, have the same kind, mode and contents. */
bool content_same(const struct manifest_entry *a, const struct manifest_entry *b);
