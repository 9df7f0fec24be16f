/* What the parts of the guest share. They all run on `loop`, in the sandbox's PID 1. */
#pragma once

#include "paddock/base/error.h"

#include <event2/bufferevent.h>
#include <sys/types.h>

/* A new connection to the worker, which closes when freed, or NULL if the worker is away. Takes `hello`, such
 * as {type: "proxy", command_id}, and queues it as the first frame, with the token. */
struct bufferevent *guest_dial(json_t *hello);

/* The id of the command that a process descends from, even if that command has ended; or NULL. */
const char *guest_command_of(pid_t pid);

/* Closes every descriptor but the standard three. */
MUST_CHECK int guest_close_others(void);
