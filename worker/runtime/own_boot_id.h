/* Gives a container a boot id of its own. Programs read it to tell whether their locks and pids from before
 * still mean something, and the host's would outlive them. */
#pragma once

#include "paddock/base/error.h"

#include <sys/types.h>

/* For the job that launched the container, before any command has run in it. `pid` is its guest. */
MUST_CHECK int own_boot_id_mount(pid_t pid, struct error *err);
