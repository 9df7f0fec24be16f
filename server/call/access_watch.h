/* Ends a long transfer or tunnel when its key, role, owner or scope no longer allows it. */
#pragma once

#include "server/call/call.h"

/* Authorizes the call again whenever its tenant's keys or roles change, and every 15 s. A refusal fails it.
 */
void access_watch_start(struct call *call);
/* The same, and also after this long, when its access is known to expire. */
void access_watch_expect_end(struct call *call, double seconds);
