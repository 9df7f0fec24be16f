/* What the two forms of watching share. */
#pragma once

#include "server/adapters/e2b/adapter.h"

extern const struct error watch_folder_gone;

/* Looks up the folder that the call's body names. */
void watch_find_root(struct call *call, e2b_step *next);
/* Starts the native watch of that folder, as `request` asks, and as a sub-call of `parent`. The parent's
 * `params` get the folder's absolute path as `root`. */
void watch_start(struct call *parent, const struct call *request, const json_t *folder,
                 const struct call_sink *sink);
/* One of that sub-call's events in E2B's form; NULL if it is no change. */
json_t *watch_change(const struct call *call, const char *name, const json_t *data);
