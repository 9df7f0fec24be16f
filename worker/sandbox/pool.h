/* Blank sandboxes, started ahead, so that a new scope does not wait for one. A scope adopts one, with its
 * blank disk, and it is never blank again. The pool learns its kinds (image, profile and limits) from what is
 * asked for. */
#pragma once

#include "worker/sandbox/sandbox.h"

void pool_open(void);
void pool_close(void);

/* A blank that is ready and fits the `sandbox` of a scope with no disk yet, or NULL. Either way the pool
 * refills. */
struct sandbox *pool_find(const json_t *spec);
/* Gives up the blanks of images that are not in `keep_images` of a sync's answer, and of kinds long unused.
 */
void pool_sync(const json_t *answer);
