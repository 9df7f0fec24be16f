/* Turns what a kernel shows into the lines of a cell's `result` stream, within their limits. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* What one cell has used. It starts zeroed. */
struct results_tally {
    size_t count, size;
    bool dropped;
};

/* The line for a MIME bundle, without its largest forms if it does not fit. It is to be freed, and NULL if
 * nothing is left. */
char *results_line(struct results_tally *tally, json_t *bundle, bool is_main);
/* The line for the content of an `error` message, of at most GUEST_EXCEPTION_MAX bytes. It is to be freed. */
char *results_exception_line(const json_t *content);
