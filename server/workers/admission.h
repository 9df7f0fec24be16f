/* An admission is the database's verdict that a call may use its scope's sandbox, on a worker; see
 * paddock.sandbox_admit. */
#pragma once

#include "server/workers/worker_address.h"

/* All of it is borrowed. */
struct admission {
    struct worker_address worker;
    json_int_t as_of;  /* rises with each admission, so a worker can tell which description is newer */
    json_t *sandbox;   /* its description, which the server passes on and the worker parses */
    const char *stamp; /* of that description; NULL if it is the cached one */
};

/* `more` is that of a result. `cached` is the description whose stamp the query showed, or NULL: the database
 * leaves the description out if that one still holds. */
MUST_CHECK int admission_parse(const json_t *more, json_t *cached, struct admission *admission,
                               struct error *err);

/* A copy that borrows nothing, and has no stamp. admission_free takes NULL. */
struct admission *admission_copy(const struct admission *admission);
void admission_free(struct admission *copy);
