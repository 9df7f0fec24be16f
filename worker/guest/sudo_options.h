/* sudo's command line. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define SUDO_USAGE                                                                                           \
    "usage: sudo [-bEHnS] [-u USER] [-g GROUP] [-D FOLDER] [NAME=VALUE...] [-i | -s] [COMMAND...]\n"

enum sudo_action { SUDO_RUN, SUDO_NOTHING, SUDO_VALIDATE, SUDO_LIST, SUDO_HELP, SUDO_VERSION };

/* The strings are argv's. */
struct sudo_options {
    enum sudo_action action;
    const char *user, *group, *folder; /* or NULL */
    bool login, shell, background, keep_home;
    char **assignments; /* NAME=VALUE, and a NULL. To be freed, also after a failure */
    char **command;     /* it may be empty with `login` or `shell` */
};

MUST_CHECK int sudo_options_parse(int argc, char **argv, struct sudo_options *options, struct error *err);
/* The words as text for a shell's -c, to be freed. As in the usual sudo, only `$` keeps its meaning. */
char *sudo_options_quote(char *const *words);
