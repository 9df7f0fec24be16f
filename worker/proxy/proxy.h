/* Each sandbox's proxy: its connections, the caps on them, and the enforcer of its policy. A scope's proxy is
 * made when it is first named, and has no policy then. */
#pragma once

#include "worker/network/policy.h"

#include <event2/bufferevent.h>

/* `replaces` says that this worker had another proxy, which may have held connections. */
void proxy_open(bool replaces);
/* Closes every connection, and reports it. */
void proxy_close(void);
/* When a sync last succeeded, by the loop's clock. 30 s later, grants lapse. */
void proxy_server_seen(double at);

/* Keeps a reference of its own. With NULL, nothing is allowed. */
void proxy_set_policy(const char *scope_id, struct policy *policy);
/* Takes `guest`, whose input is the client's. `command_id` may be NULL. */
void proxy_accept(const char *scope_id, struct bufferevent *guest, const char *command_id, bool interactive);
/* Takes a socket that listens in the scope's sandbox, and the link to its guest. */
void proxy_listen(const char *scope_id, int socket, int link);
/* Closes the scope's connections, and reports them. */
void proxy_forget(const char *scope_id);
