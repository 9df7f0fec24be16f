#include "paddock/manifest/blob.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#define LEVEL 1

void blob_codec_clear(struct blob_codec *codec)
{
    ZSTD_freeCCtx(TAKE(codec->compressor));
    ZSTD_freeDCtx(TAKE(codec->expander));
    free(TAKE(codec->buffer));
}

size_t blob_compress(struct blob_codec *codec, const void *data, size_t size, void *stored)
{
    if (!codec->compressor)
        codec->compressor = must(ZSTD_createCCtx());
    size_t smaller = ZSTD_compressCCtx(codec->compressor, stored, size, data, size, LEVEL);
    if (!ZSTD_isError(smaller) && smaller < size)
        return smaller;
    memcpy(stored, data, size);
    return size;
}

static bool matches(const struct digest *digest, const void *data, size_t size)
{
    struct digest found = digest_of(data, size);
    return digest_equal(&found, digest);
}

/* A tenant's file may itself be a zstd frame, and one that expands enormously. It is known by its size, and
 * never expanded. No page begins as a frame does. */
const void *blob_expand(struct blob_codec *codec, const struct digest *digest, size_t expected,
                        const void *stored, size_t *size)
{
    static const unsigned char magic[] = {0x28, 0xb5, 0x2f, 0xfd};
    const void *data = stored;
    if (*size != expected && *size > sizeof magic && !memcmp(stored, magic, sizeof magic)) {
        if (!codec->expander) {
            codec->expander = must(ZSTD_createDCtx());
            codec->buffer = must(malloc(MANIFEST_BLOB_MAX));
        }
        data = codec->buffer;
        *size = ZSTD_decompressDCtx(codec->expander, codec->buffer, MANIFEST_BLOB_MAX, stored, *size);
    }
    return !ZSTD_isError(*size) && (!expected || *size == expected) && matches(digest, data, *size) ? data
                                                                                                    : NULL;
}
