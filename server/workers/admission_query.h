/* Asking the database for an admission. */
#pragma once

#include "server/call/call.h"
#include "server/workers/admission.h"

struct admission_steps {
    /* The admission's `sandbox` is ready for the worker: it has its `as_of`, and its variables are unsealed.
     */
    void (*on_admitted)(struct call *call, const struct admission *admission, const struct result *result);
    /* A replayed result has no admission. Without this step, one fails the call. */
    call_query_step *on_replayed;
    /* The database did its part, but its admission is of no use, and the call has been failed. `reason` is
     * for the tenant to read. May be NULL. */
    void (*on_unusable)(struct call *call, const char *reason);
};

/* call_query for a route whose SQL function admits the call to a sandbox. The database gets `body`, which is
 * borrowed. `steps` must outlive the query. */
void admission_query(struct call *call, json_t *body, const struct admission_steps *steps);
