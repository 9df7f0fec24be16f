/* For the worker's helper processes, which read hostile bytes: how they start, and how they give up being
 * root. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

#define CONFINE_PROXY_ARGUMENT "--proxy"

/* Ids with no rights on the host, just below the sandboxes'. */
#define CONFINE_GIT_ID 0x6fffffffU
#define CONFINE_PROXY_ID 0x6ffffffeU

/* Starts the worker's program afresh, so that it has none of the worker's memory or environment, with
 * `socket` as its standard input. Gives its id, or -1 with errno set, as the next two do. */
MUST_CHECK pid_t confine_start(const char *argument, int socket, bool may_log);
/* Becomes `id` for good. Files are opened as `uid` and `gid`. The process dies with the worker. */
MUST_CHECK int confine_user(uid_t id, uid_t uid, gid_t gid);
/* Any other system call then fails. If `socket` is among them, it makes only sockets for IP and for reading
 * routes. */
MUST_CHECK int confine_calls(const unsigned *allowed, size_t count);
