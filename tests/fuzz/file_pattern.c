/* A glob, a newline, then a path. A search must never prune a folder that holds a match. */
/* Links: worker/guest/files/pattern.c worker/guest/files/path.c worker/guest/files/readers.c */
#include "paddock/base/memory.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/pattern.h"

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *glob = must(strndup((const char *)data, size < 300 ? size : 300));
    AUTO_PATTERN struct pattern pattern = {0};
    char *text = strchr(glob, '\n'), path[PATH_MAX];
    struct error err;
    if (!text)
        return 0;
    *text++ = '\0';
    if (pattern_add(&pattern, glob, &err) || path_clean(text, strlen(text), path, &err) || !path[0])
        return 0;
    if (strstr(path, "//") || strstr(path, "/../") || strstr(path, "/./"))
        abort();
    bool matches = pattern_matches(&pattern, path + 1, true);
    for (char *slash; matches && (slash = strrchr(path + 1, '/'));) {
        *slash = '\0';
        if (!pattern_may_match_below(&pattern, path + 1))
            abort();
    }
    return 0;
}
