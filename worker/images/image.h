/* The images that this worker holds: each unpacked once, under its digest, and never changed. */
#pragma once

#include "paddock/base/error.h"

#define IMAGE_DIGEST_SIZE 72 /* "sha256:", 64 hex digits and a NUL */

/* Whom an image's commands run as. */
struct image_user {
    int uid, gid;
    const char *name; /* or the uid in digits */
    const char *home; /* a folder of the image, or "/workspace" */
};

struct image {
    char digest[IMAGE_DIGEST_SIZE];
    char *rootfs; /* its files, with ids as a sandbox sees them; only root can reach it */
    json_t *env;  /* the image's own, which may lack PATH and HOME */
    struct image_user user;
    json_int_t workspace_bytes; /* see image_workspace.h */
    json_t *config;             /* holds those three and any `warnings`, as config.json does */
};

/* Loads what is in STATE_DIR/images, and clears what a crash left half made. Blocks. */
MUST_CHECK int image_open(const char *state_dir, struct error *err);
/* Frees everything. Call it once no job can finish any more. */
void image_close(void);

/* Carries out `images` and `keep_images` of an answer to /internal/sync. Call it only after the images of
 * adopted sandboxes are held. */
void image_sync(const json_t *answer);
/* The digests of the images that are ready, as a new array, for a sync that is about to be sent. */
json_t *image_list(void);

/* The image, or NULL if it is not ready here. It lasts until the next image_sync, unless held. */
const struct image *image_find(const char *digest, struct error *err);
/* Holds are counted. A held image is not removed. image_release takes NULL. */
void image_hold(const struct image *image);
void image_release(const struct image *image);
