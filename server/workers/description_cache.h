/* The descriptions of the sandboxes that were last used. Making one costs the database more than the rest of
 * a command's checks, so a call shows the stamp of the one that is kept here, and paddock.sandbox_admit
 * leaves the description out if it still holds. The database authorizes every call all the same. */
#pragma once

#include "server/call/call.h"

/* {stamp, sandbox} for the call's scope, or NULL. It may be another scope's, whose stamp will not match. */
json_t *description_cache_find(const struct call *call);
/* If the result admits to a sandbox, keeps its description or fills it in from `kept`. Either way `sandbox`
 * and its `env` are then the call's own. */
void description_cache_complete(const struct call *call, const json_t *kept, json_t *more);
void description_cache_close(void);
