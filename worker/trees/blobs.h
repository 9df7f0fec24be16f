/* The blobs of a tree that are still to be stored: chunks of its files, and pages of its manifest. */
#pragma once

#include "worker/trees/digest_set.h"

#define AUTO_BLOBS __attribute__((cleanup(blobs_clear)))

struct blob {
    struct chunk chunk; /* for a page, the offset is into `pages` */
    const char *path;   /* the manifest's; NULL for a page */
    uint64_t spooled;   /* its place in the spool, once there is one */
    size_t rank;
    bool sent;
};

/* A zeroed one is empty. */
struct blobs {
    struct blob *items;
    size_t count, room;

    /* The whole manifest, after blobs_add_pages. */
    unsigned char *pages;
    size_t page_bytes, page_count;
    struct digest *page_digests;
    json_t *counts; /* of the listed entries in each page */
};

/* Both leave out what is in `held`, and what is listed already. */
void blobs_add_chunks(struct blobs *blobs, const struct manifest *manifest, const struct digest_set *held);
void blobs_add_pages(struct blobs *blobs, const struct manifest *manifest, const struct digest_set *held);
/* Fills an empty set with every blob of the tree, whose pages have been added. */
void blobs_of_tree(const struct blobs *blobs, const struct manifest *manifest, struct digest_set *all);
void blobs_clear(struct blobs *blobs);
