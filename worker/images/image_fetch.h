/* The slow part of getting an image. It blocks, so it runs in a job. */
#pragma once

#include "paddock/base/error.h"

#define IMAGE_ID_MAX 65535 /* the highest user or group that a sandbox has */

struct image_fetch {
    const char *source, *digest;
    const char *draft; /* an empty folder */
};

/* Leaves `rootfs` and `config.json` in the draft, synced. The job's progress is {done_bytes, total_bytes}. */
MUST_CHECK int image_fetch(const struct image_fetch *fetch, struct error *err);

/* What struct image calls `config`, from the `config` member of an OCI configuration and the image's files.
 */
json_t *image_config(const json_t *settings, const char *rootfs, struct error *err);
/* Its member `warnings`, from the same. */
json_t *image_warnings(const json_t *settings, const char *rootfs);
