/* The kernel counts every sandbox's inotify instances and watches as the host's root's, so one could take
 * them all. */
#pragma once

#include "paddock/error.h"

#include <sys/types.h>

/* Gives the user namespace of this process a share of its own. Blocks. */
MUST_CHECK int inotify_limit(pid_t pid, struct error *err);
