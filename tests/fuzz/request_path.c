/* A normal form is its own normal form, matches itself, and has no way up. Folding keeps its segments. */
#include "paddock/net/request_path.h"

#include "paddock/base/memory.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

static size_t count_segments(const char *path)
{
    size_t count = 0;
    for (; *path; path++)
        count += *path == '/';
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    AUTO_FREE char *pattern = request_path_normalize_pattern(text, &err);
    AUTO_FREE char *normal = request_path_normalize(text, &err);
    if (!normal || strlen(normal) > REQUEST_PATH_MAX)
        return 0;
    AUTO_FREE char *again = request_path_normalize(normal, &err);
    assert(again && !strcmp(again, normal));
    assert(!strstr(normal, "/../") && !strstr(normal, "//") && !strpbrk(normal, ";\\?# "));
    assert(request_path_matches("/**", normal) && request_path_matches(normal, normal));
    AUTO_FREE char *folded = request_path_fold(normal);
    AUTO_FREE char *folded_pattern = pattern ? request_path_fold(pattern) : NULL;
    assert(count_segments(folded) == count_segments(normal));
    assert(!pattern || !request_path_matches(pattern, normal) ||
           request_path_matches(folded_pattern, folded));
    return 0;
}
