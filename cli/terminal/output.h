/* What the CLI prints. Text from a server may be a tenant's, so it never reaches a terminal as it came. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* The text with control characters, reordering marks and bad bytes as escapes. To be freed. */
char *output_escape(const char *text, size_t size);
/* One escaped line. */
void output_line(FILE *stream, const char *format, ...) __attribute__((format(printf, 2, 3)));
void output_error(const struct error *err);

void output_json(const json_t *value, bool one_line);
/* `columns` names members, with spaces between: "id image.name". */
void output_table(const json_t *items, const char *columns);
/* Every member, one a line. */
void output_record(json_t *record);

/* A line on standard error that is drawn over, if that is a terminal. A `total` of 0 means unknown. */
void output_progress(const char *label, int64_t done, int64_t total);
void output_status(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Leaves the last such line standing. */
void output_status_end(void);
