/* Sends TCP for the stand-in addresses, to any port, to the guest's one listener. That takes one rule in the
 * sandbox's own network namespace, which goes with it:
 *
 *     ip daddr 127.128.0.0/9 tcp flags & (syn | ack) == syn tproxy to 127.0.0.1:3128
 *
 * Unlike a redirect, this needs no connection tracking, whose table all of a host's sandboxes would share. */
#pragma once

#include "paddock/base/error.h"

#include <sys/types.h>

/* For a job. `pid` is a process in the sandbox. */
MUST_CHECK int capture_install(pid_t pid, struct error *err);
