/* Blank sandboxes, started ahead, so that a new scope does not wait for one. A scope adopts one, with its
 * blank disk, and it is never blank again. The pool learns its kinds (image, profile and limits) from what is
 * asked for. */
#pragma once

#include "worker/sandbox/sandbox.h"

void pool_open(void);
void pool_close(void);

/* If the scope has no disk yet and a blank that is ready fits it, that blank as the scope's sandbox; else
 * NULL. Either way the pool refills. */
struct sandbox *pool_take(const struct description *wanted);
/* Gives up the blanks of images that are not in this list of digests, and of kinds long unused. */
void pool_prune(const json_t *kept_images);
