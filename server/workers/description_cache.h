/* The descriptions of the sandboxes that were last used. Making one costs the database more than the rest of
 * a command's checks, so a call shows the stamp of the one that is cached here, and paddock.sandbox_admit
 * leaves the description out if it still holds. The database authorizes every call all the same. */
#pragma once

#include "server/call/call.h"

/* Both are NULL if nothing is cached. */
struct description {
    json_t *stamp, *sandbox;
};

/* What is cached for the call's scope, to be released. It may be another scope's, whose stamp will not match.
 */
struct description description_cache_find(const struct call *call);
void description_cache_release(struct description *description);
/* `sandbox` is shared with the cache from then on, and must not be changed. */
void description_cache_put(const struct call *call, const char *stamp, json_t *sandbox);
void description_cache_close(void);
