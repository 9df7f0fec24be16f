/* Changes what a running sandbox sees at /skills. That is a read-only folder of the host's, with an empty
 * folder for each skill. On those, in the sandbox's own namespace, the copies of skill_cache.h are mounted.
 */
#pragma once

#include "worker/runtime/record.h"

struct skills_change {
    const struct record *record;
    const char *tenant_id;
    const struct skill_list *shown; /* what the sandbox has now, which may be unknown */
    const struct skill_list *wanted;
};

/* Hides all that is not wanted, and adds what is. It stops adding after about a second, so that other tenants
 * get their turns. Gives what is shown by then, for skill_list_parse, or NULL. Blocks: call it in a job. */
json_t *skills_update(const struct skills_change *change, struct error *err);
