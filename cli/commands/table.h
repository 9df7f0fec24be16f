/* The commands that work through the public API, for main.c to choose from. */
#pragma once

#include "paddock/base/error.h"

struct cli_command {
    const char *name, *summary;
    /* argv[0] is the command's name. Returns the exit code, or -1 with `err` filled. */
    int (*run)(int argc, char **argv, struct error *err);
};

/* Ends with {0}. */
extern const struct cli_command cli_api_commands[];
