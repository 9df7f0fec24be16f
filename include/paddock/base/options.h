/* Settings from flags or the environment, and the --help that describes them. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* Exactly one of text, number, flag and list is set, and holds the default. A table ends with {0}. */
struct option_spec {
    const char *name;     /* the flag without its dashes; NULL if only the environment may set it */
    const char *variable; /* the environment variable, or NULL */
    const char *argument; /* what --help calls the value */
    const char *help;
    const char **text;
    long *number;
    long min, max;
    bool *flag;
    json_t **list; /* a repeatable flag, as an array of strings; comma-separated in the environment */
};

/* Sets each option from the environment, then from argv. Returns the count of other arguments, which are
 * moved to argv[0] onwards, or -1. Everything after "--" is an argument. --help prints and exits. */
MUST_CHECK int options_parse(const char *usage, const struct option_spec *specs, int argc, char **argv,
                             struct error *err);

/* Cuts white space from both ends, in place. */
char *options_trim(char *text);
