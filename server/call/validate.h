/* Checks a value against the part of JSON Schema that docs/openapi.yaml uses for requests, and puts it in its
 * normal form. */
#pragma once

#include "paddock/base/error.h"

/* `name` is what messages call the value; empty for a whole body. `*value` may be replaced. */
MUST_CHECK int validate(const json_t *schema, json_t **value, const char *name, struct error *err);
/* A parameter's text as the number or boolean that its schema wants. Anything else is left for validate to
 * refuse. */
void validate_convert(const json_t *schema, json_t **value);
/* Frees the compiled patterns. */
void validate_close(void);
