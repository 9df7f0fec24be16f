/* A blob as a pack holds it: one zstd frame, or its own bytes if that would be no smaller. */
#pragma once

#include "paddock/manifest/manifest.h"

#define AUTO_CODEC __attribute__((cleanup(blob_codec_clear)))

/* For one thread. A zeroed one is ready. */
struct blob_codec {
    void *compressor, *expander, *buffer;
};

void blob_codec_clear(struct blob_codec *codec);
/* Writes at most `size` bytes to `stored`, and gives their number. */
size_t blob_compress(struct blob_codec *codec, const void *data, size_t size, void *stored);
/* Gives the blob, which lasts until the next call, and changes `size` to its size. NULL if it does not match
 * the digest. `expected` is a chunk's size, or 0 for a page. */
const void *blob_expand(struct blob_codec *codec, const struct digest *digest, size_t expected,
                        const void *stored, size_t *size);
