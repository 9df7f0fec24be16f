/* Glob patterns: * ? [set] {a,b} ** and backslash escapes, over UTF-8 or stray bytes.
 * Matching never backtracks further than the last star, so no pattern makes it slow. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define AUTO_PATTERN __attribute__((cleanup(pattern_clear)))

/* Any of a number of globs. A zeroed one matches nothing. */
struct pattern {
    struct pattern_branch *branches;
    size_t count;
};

/* A glob with no slash matches a base name at any depth; one that ends with a slash, only folders. */
MUST_CHECK int pattern_add(struct pattern *pattern, const char *glob, struct error *err);
void pattern_clear(struct pattern *pattern);

/* Paths are relative, with no empty segment. */
bool pattern_matches(const struct pattern *pattern, const char *path, bool is_folder);
bool pattern_may_match_below(const struct pattern *pattern, const char *folder);
