/* What a snapshot job does in its child process. docs/protocols.md has the orders and their answers. */
#pragma once

#include "worker/trees/view.h"

/* Carries out the view's order. The view is prepared, and is mounted as late as can be. */
MUST_CHECK int operation_run(struct view *view, json_t *result, struct error *err);
