/* A cache of recently used sandboxes' descriptions. Building one costs the database more than all of a
 * command's other checks. So a call sends the stamp of the cached description, and paddock.sandbox_admit
 * sends a new description only if that stamp is out of date. The database still authorizes every call. */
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
