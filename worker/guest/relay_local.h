/* Carries a connection that was made to the proxy's own address. Not every client heeds no_proxy, so a
 * request for a server inside the sandbox goes straight to it. All else goes to the worker. */
#pragma once

#include "worker/guest/passage.h"

/* Takes the passage, which has a `worker`. */
void relay_local_start(struct passage *passage);
