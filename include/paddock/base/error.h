/* The one error convention: a function that can fail fills a struct error and returns -1 or NULL.
 * The error is logged or answered once, at the boundary. */
#pragma once

#include <jansson.h>

#define MUST_CHECK __attribute__((warn_unused_result))

struct error {
    char code[32];    /* a problem code of the public API, such as "invalid_request" */
    char detail[600]; /* the cause and the cure, for a person; never a secret */
};

/* Both return -1. The arguments may include err->detail, to add context to it. */
int fail(struct error *err, const char *code, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Appends the text of errno. The code is "disk_full" for ENOSPC, else "internal". */
int fail_errno(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The HTTP status of a problem code; 500 for an unknown one. */
int error_status(const char *code);
