/* Snapshots, changes, merge and restore: the routes, and what the server does in the background. */
#pragma once

#include "server/call/call.h"
#include "server/store/store.h"

/* Call it before the server gives up root; `user` is who it will become, or NULL. */
MUST_CHECK int snapshots_open(const struct store_settings *settings, const char *user, struct error *err);
/* Call it before database_close. */
void snapshots_close(void);

/* Has workers carry out the job that the route's SQL function begins. */
void snapshots_run(struct call *call);
void snapshots_changes(struct call *call);
void snapshots_entries(struct call *call);

/* Answers /internal/snapshot, with URLs for the packs that the result names. */
void snapshots_answer_worker(struct call *call, const struct result *result);
/* Takes the request if it is for one of the local store's URLs. */
bool snapshots_serve_store(struct call *call);
