/* Socket options for the connections that Paddock's programs dial or accept. */
#pragma once

/* Small writes leave at once. An idle connection is probed every 7 s, and ends after three unanswered probes.
 */
void tcp_tune(int fd);
