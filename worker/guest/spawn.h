/* Starts a command's process. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#define SPAWN_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The descriptors are the guest's ends, non-blocking, or -1. A terminal has no `err`. */
struct spawned {
    pid_t pid;
    int in, out, err;
};

/* Fails only if the command never started. A program that is missing or cannot be run exits as in a shell. */
MUST_CHECK int spawn_command(const json_t *request, rlim_t tag, bool has_input, struct spawned *spawned,
                             struct error *err);
/* The same for a process that nobody waits for, and whose output is discarded. `input` is borrowed. */
MUST_CHECK int spawn_detached(const json_t *request, rlim_t tag, int input, struct error *err);
/* Applies {cols, rows} to a terminal. */
MUST_CHECK int spawn_resize(int terminal, const json_t *size, struct error *err);
