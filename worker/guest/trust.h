/* The lists of certificate authorities for commands whose TLS the proxy may end: the sandbox's own, and the
 * proxy's. They are in memory, since each worker has an authority of its own, and a disk moves between
 * workers. */
#pragma once

#include "paddock/protocol/frame.h"

/* The worker's `trust` order. */
void trust_set(const struct frame *order);
/* Writes the lists again if the sandbox's own authorities have changed. Does nothing before an order. */
void trust_refresh(void);
