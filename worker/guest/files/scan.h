/* Finds the lines of a file that match a regular expression. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define AUTO_SCAN __attribute__((cleanup(scan_free_local)))

enum scan_result {
    SCAN_FAILED = -1,
    SCAN_DONE,
    SCAN_UNREADABLE,
    SCAN_CUT,     /* a line was too long, so the rest of the file was not searched */
    SCAN_STOPPED, /* by `found` or by the clock */
};

/* Gets a line, or the part of a long one around its match, in UTF-8. Returns whether to go on. */
typedef bool scan_found(void *arg, json_int_t line, const char *text, size_t size);

struct scan *scan_new(const json_t *pattern, bool literal, bool case_sensitive, struct error *err);
/* A binary file has no matches. */
enum scan_result scan_file(struct scan *scan, int file, scan_found *found, void *arg, struct error *err);
void scan_free_local(struct scan **scan);
