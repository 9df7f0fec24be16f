/* A page of a manifest: what is accepted stays below its root, and is written back as it came. */
#include "paddock/manifest/manifest.h"

#include <string.h>

static void check(const uint8_t *data, size_t size, bool stamps)
{
    AUTO_MANIFEST struct manifest manifest = {0};
    struct error err;
    if (manifest_decode(&manifest, data, size, stamps, &err))
        return;
    struct evbuffer *again = must(evbuffer_new());
    for (size_t i = 0; i < manifest.count; i++) {
        AUTO_FREE char *path = xprintf("/%s/", manifest.entries[i].path);
        if (strstr(path, "/../") || (i && strstr(path, "//")) ||
            manifest_find(&manifest, manifest.entries[i].path) != &manifest.entries[i])
            abort();
        manifest_encode(again, &manifest.entries[i], stamps);
    }
    if (evbuffer_get_length(again) != size)
        abort();
    evbuffer_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(data, size, false);
    check(data, size, true);
    return 0;
}
