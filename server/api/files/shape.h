/* The shapes of what a file helper may send. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* A table of members ends with {0}. JSON_TRUE stands for a boolean. SHAPE_TEXTS is an optional object of
 * strings. */
struct shape {
    const char *name;
    json_type type;
    enum { SHAPE_REQUIRED, SHAPE_OPTIONAL, SHAPE_NULLABLE, SHAPE_TEXTS } presence;
};

extern const struct shape shape_nothing[], shape_entry[];

bool shape_is_texts(const json_t *object);
/* A new object with only the table's members. NULL if one is missing, mistyped or negative. */
json_t *shape_copy(const struct shape *shape, const json_t *object);
/* As error_from_json, but a sandbox cannot claim that the key is bad, the scope deleted or the server broken.
 */
MUST_CHECK int shape_error(const json_t *head, struct error *err);
