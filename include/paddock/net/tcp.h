/* Socket options for the connections that Paddock's programs dial or accept. */
#pragma once

#include <stddef.h>

/* Small writes leave at once. An idle connection is probed every 7 s, and ends after three unanswered probes.
 */
void tcp_tune(int fd);
/* The connection fails if the peer takes none of its unsent bytes for this long. 0 lifts the limit. */
void tcp_limit_stalls(int fd, unsigned seconds);
/* How many bytes the kernel still keeps for the peer. 0 for a socket of another kind. */
size_t tcp_undelivered(int fd);
