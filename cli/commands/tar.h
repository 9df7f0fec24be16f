/* Local folders to and from tar. */
#pragma once

#include "paddock/base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct tar_packer;

/* Packs what is in the folder, piece by piece. Links stay links, and special files are left out. */
struct tar_packer *tar_pack(const char *folder, struct error *err);
/* The count of bytes put in `data`, 0 at the end, or -1. */
ssize_t tar_read(struct tar_packer *packer, void *data, size_t size, struct error *err);
void tar_free(struct tar_packer *packer);
/* About how many bytes tar_read gives in all. */
int64_t tar_estimate(const char *folder);

/* Unpacks a tar that a sandbox made, and so may be hostile, into the folder that `folder` is open on. It
 * writes nothing outside that, follows no link, and makes no device and nothing set-id. */
MUST_CHECK int tar_unpack(int tar, int folder, struct error *err);
