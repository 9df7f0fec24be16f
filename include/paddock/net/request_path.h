/* The one normal form of a request's path, shared by request rules, grants and requests. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define REQUEST_PATH_MAX 8192

/* For a path that ends at its `?`, if it has one. The result, which is to be freed, escapes just the bytes
 * that need it, and has no trailing slash unless it is "/". A path that two servers could read differently
 * fails with "ambiguous_path". */
char *request_path_normalize(const char *target, struct error *err);

/* The same for a rule's path, in which a segment may be `*` for any one, or `**` for any number. Space around
 * it is ignored, and the first slash may be left out. Fails with "invalid_request". */
char *request_path_normalize_pattern(const char *pattern, struct error *err);
/* For a path or a pattern in normal form. The result, which is to be freed, is the same for two that differ
 * only in letter case, or in how their accents are encoded. It is only for matching. */
char *request_path_fold(const char *normal);
/* Both in normal form, or both folded. */
bool request_path_matches(const char *pattern, const char *path);
