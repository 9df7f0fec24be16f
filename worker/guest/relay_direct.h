/* Carries a connection that was made to a stand-in. The guest asks the proxy for a tunnel on the client's
 * behalf, so the worker sees, judges and records an ordinary CONNECT. */
#pragma once

#include "worker/guest/passage.h"

/* Takes the passage, whose `worker` may be NULL. */
void relay_direct_start(struct passage *passage, const char *host, int port);
