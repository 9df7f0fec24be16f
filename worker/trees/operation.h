/* What a snapshot job does in its child process. docs/protocols.md has the orders and their answers. */
#pragma once

#include "worker/runtime/record.h"

#include <stdbool.h>

/* Whether it changes the workspace, and so needs the sandbox stopped. */
bool operation_rewrites(const json_t *order);
/* `record` is the running container's, or NULL. */
MUST_CHECK int operation_run(const json_t *order, const struct record *record, json_t *result,
                             struct error *err);
