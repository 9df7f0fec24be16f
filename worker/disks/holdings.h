/* How much of the state folder's file system each tenant holds. Disks, and the folders of unpacked bases and
 * skills, name their tenant in an extended attribute, from which the next worker counts again. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Blocks. */
void holdings_open(void);
void holdings_close(void);

/* 0 for "", which stands for no tenant. */
off_t holdings_of(const char *tenant_id);
/* The part of that which is in folders whose path starts with `prefix`. */
off_t holdings_under(const char *prefix, const char *tenant_id);
/* The ids of the tenants that hold more than this, as a new array. */
json_t *holdings_above(off_t bytes);
/* What is held but not yet on the host: folders that are still being filled, and what disks have reserved. */
off_t holdings_unwritten(void);
off_t holdings_reserved(const char *path);

/* A disk's share of the host, which replaces what was counted for it. With 0 it is forgotten.
 * `reserved` is the part of `bytes` that a disk which is not in use has set aside, but not written. */
void holdings_set(const char *path, const char *tenant_id, off_t bytes, off_t reserved);
/* Writes the attribute. A disk's `bytes` are only what it has reserved, since the rest can be measured. */
MUST_CHECK int holdings_label(const char *path, const char *tenant_id, off_t bytes, bool written,
                              struct error *err);
/* Counts the folders again, as jobs have labelled or removed them. */
void holdings_recount(void);
