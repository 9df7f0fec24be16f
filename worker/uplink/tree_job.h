/* A job that reads or writes a scope's trees: whom it works for, and its way to the servers and the store.
 * All of it blocks. */
#pragma once

#include "paddock/base/json.h"
#include "paddock/http/fetch.h"
#include "paddock/manifest/manifest.h"

#include <sys/types.h>

#define AUTO_TREE_JOB __attribute__((cleanup(tree_job_close)))

/* Set what applies of the first group, and zero the rest. */
struct tree_job {
    const char *tenant_id, *scope_id;
    const char *id; /* the job's in the database; NULL when a launch fetches its base */
    uid_t uid;      /* the image's user */
    gid_t gid;
    json_t *about; /* more members for every request to a server, or NULL */
    bool silent;   /* it reports no progress */

    size_t server;
    struct http_session session;
    const char *phase; /* the last one that was reported, and when */
    double phase_at;
};

void tree_job_close(struct tree_job *job);

/* Asks /internal/snapshot. Takes `members`, which may be NULL. Gives the answer, or NULL. */
json_t *tree_job_ask(struct tree_job *job, const char *op, json_t *members, const struct digest *digests,
                     size_t count, struct error *err);
/* Transfers part of a pack, or all of one, at a URL that a server gave. */
MUST_CHECK int tree_job_transfer(struct tree_job *job, const char *url, struct http_fetch *fetch,
                                 struct error *err);
/* Says how far the job is. `total` is 0 if it is not known. Call it freely. */
void tree_job_progress(struct tree_job *job, const char *phase, uint64_t done, uint64_t total);
