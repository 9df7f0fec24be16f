/* Every route. To add one: a row in routes.c, its operation in docs/openapi.yaml, and its function in schema
 * `op`. */
#pragma once

#include "server/call/route.h"

/* Ends with {0}. */
extern const struct route routes[];
