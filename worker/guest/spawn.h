/* Starts a command's process. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* The descriptors are the guest's ends, non-blocking, or -1. A terminal has no `err`. */
struct spawned {
    pid_t pid;
    int in, out, err;
};

/* Fails only if the command never started. A program that is missing or cannot be run exits as in a shell. */
MUST_CHECK int spawn_command(const json_t *request, rlim_t tag, bool has_input, struct spawned *spawned,
                             struct error *err);
/* Applies {cols, rows} to a terminal. */
MUST_CHECK int spawn_resize(int terminal, const json_t *size, struct error *err);
