/* Blank sandboxes, started ahead, so that a new scope does not wait for one. A scope adopts one, with its
 * blank disk, and it is never blank again. The pool learns its kinds from what is asked for, and demand.h
 * says how many of each it keeps. */
#pragma once

#include "worker/sandbox/sandbox.h"

void pool_open(void);
void pool_close(void);

/* If the scope has no disk yet and a blank that is ready fits it, that blank as the scope's sandbox; else
 * NULL. Either way the pool refills. */
struct sandbox *pool_take(const struct description *wanted);
/* Gives up the blanks of images that are not in this list of digests, and those long unused. */
void pool_prune(const json_t *kept_images);
/* Gives up the blanks that lie over this tree. */
void pool_forget_base(const char *tree);
/* Gives up all that it has grown by, and does not grow for a while. */
void pool_shrink(void);
