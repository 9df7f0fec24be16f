/* Where an image comes from: a registry, or an OCI layout on the worker. All of it blocks. */
#pragma once

#include "paddock/base/error.h"
#include "worker/images/image.h"

#include <limits.h>
#include <stdbool.h>

struct image_source {
    char name[PATH_MAX]; /* the layout's folder, or the repository */
    char tag[256];       /* empty if none was given */
    bool layout, loopback;
};

/* Any digest is left out. This also readies the process to run skopeo. */
MUST_CHECK int image_source_open(const char *text, struct image_source *source, struct error *err);
/* The digest that the source's tag has now. It leaves a file in the current folder. */
MUST_CHECK int image_source_resolve(const struct image_source *source, char digest[IMAGE_DIGEST_SIZE],
                                    struct error *err);
/* Puts the cause of skopeo's failure, and its cure, in front of the error. Returns -1. */
int image_source_explain(const struct image_source *source, struct error *err);
