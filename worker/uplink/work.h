/* What every part of a snapshot job shares: its order, and its way to the servers and the store. All of it
 * blocks. */
#pragma once

#include "paddock/base/json.h"
#include "paddock/http/fetch.h"
#include "paddock/manifest/manifest.h"

#include <sys/types.h>

#define AUTO_WORK __attribute__((cleanup(work_close)))

struct work {
    const json_t *order; /* {scope_id, job_id?, config, ...}: see docs/protocols.md */
    uid_t uid;           /* the image's user */
    gid_t gid;
    size_t server;
    struct http_session session;
    const char *told; /* the last phase, and when */
    double told_at;
};

struct work work_open(const json_t *order);
void work_close(struct work *work);

/* Asks /internal/snapshot. Takes `members`, which may be NULL. Gives the answer, or NULL. */
json_t *work_ask(struct work *work, const char *op, json_t *members, const struct digest *digests,
                 size_t count, struct error *err);
/* Transfers part of a pack, or all of one, at a URL that a server gave. */
MUST_CHECK int work_transfer(struct work *work, const char *url, struct http_fetch *fetch, struct error *err);
/* Says how far the job is. `total` is 0 if it is not known. Call it freely. */
void work_progress(struct work *work, const char *phase, uint64_t done, uint64_t total);
