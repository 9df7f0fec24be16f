/* Ends a long transfer or tunnel when its key, role, owner or scope no longer allows it. */
#pragma once

#include "server/call/call.h"

/* While the database does not answer, what it had allowed goes on for this long. That outlasts a restart or a
 * failover, but a server that is cut off cannot keep a revoked key's connections open for ever. */
#define ACCESS_UNCONFIRMED_SECONDS 60

/* Authorizes the call again whenever its tenant's keys or roles change, and every 15 s. A refusal fails it.
 */
void access_watch_start(struct call *call);
/* The same, and also after this long, when its access is known to expire. */
void access_watch_expect_end(struct call *call, double seconds);
