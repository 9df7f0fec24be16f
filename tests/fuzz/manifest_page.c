/* A page of a manifest: what is accepted stays below its root, holds no overlay's attribute, and reads the
 * same once it is written back. It is also merged onto itself, as a template's layers are. */
/* Links: worker/trees/layers.c worker/trees/beneath.c */
/* Links: worker/trees/attributes.c worker/trees/attribute_room.c */
#include "paddock/manifest/blob.h"
#include "worker/trees/layers.h"

#include <string.h>

static void check_entry(const struct manifest *manifest, const struct manifest_entry *entry)
{
    AUTO_FREE char *path = xprintf("/%s/", entry->path);
    struct attribute attribute;
    if (strstr(path, "/../") || (*entry->path && strstr(path, "//")) ||
        manifest_find(manifest, entry->path) != entry)
        abort();
    for (size_t at = 0; manifest_next_attribute(entry, &at, &attribute);)
        if (!strncmp(attribute.name, "trusted.", strlen("trusted.")))
            abort();
    for (size_t i = 0; i < manifest_chunk_count(entry); i++) {
        struct chunk chunk = manifest_chunk(entry, i);
        if (chunk.size > MANIFEST_BLOB_MAX || chunk.offset + chunk.size > entry->size)
            abort();
    }
}

static struct digest digest_of_page(const struct manifest *manifest, bool stamps, struct manifest *again)
{
    struct evbuffer *page = must(evbuffer_new());
    struct error err;
    for (size_t i = 0; i < manifest->count; i++)
        manifest_encode(page, &manifest->entries[i], stamps);
    const void *bytes = evbuffer_pullup(page, -1);
    struct digest digest = digest_of(bytes, evbuffer_get_length(page));
    if (again && manifest_decode(again, bytes, evbuffer_get_length(page), stamps, &err))
        abort();
    evbuffer_free(page);
    return digest;
}

static void check(const uint8_t *data, size_t size, bool stamps)
{
    AUTO_MANIFEST struct manifest manifest = {0}, again = {0}, merged = {0}, workspace = {0};
    struct error err;
    if (manifest_decode(&manifest, data, size, stamps, &err))
        return;
    for (size_t i = 0; i < manifest.count; i++)
        check_entry(&manifest, &manifest.entries[i]);
    struct digest first = digest_of_page(&manifest, stamps, &again),
                  second = digest_of_page(&again, stamps, NULL);
    if (!digest_equal(&first, &second))
        abort();
    (void)!layers_workspace(&manifest, &workspace, &err);
    struct image image = {.digest = "sha256:0", .rootfs = "tests/fuzz"};
    (void)!layers_flatten(&(struct layers){&manifest, &again, "/", &again, &image}, &merged, &err);
}

/* Whatever the bytes look like, they come back, whether they were compressed or not. */
static void check_blob(const uint8_t *data, size_t size)
{
    static struct blob_codec codec;
    AUTO_FREE void *stored = xcalloc(size);
    struct digest digest = digest_of(data, size);
    size_t sizes[] = {blob_compress(&codec, data, size, stored), size};
    const void *forms[] = {stored, data};
    if (blob_expand(&codec, &(struct digest){0}, 0, data, &(size_t){size}))
        abort();
    for (size_t i = 0; i < COUNT(forms); i++) {
        const void *found = blob_expand(&codec, &digest, size, forms[i], &sizes[i]);
        if (!found || sizes[i] != size || memcmp(found, data, size) != 0)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(data, size, false);
    check(data, size, true);
    if (size && size <= MANIFEST_BLOB_MAX)
        check_blob(data, size);
    return 0;
}
