/* Runs another program and waits for it. For the CLI and the worker's jobs, never for an event loop. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

struct process {
    const char *const *argv;
    const char *input;       /* a file for its standard input, in place of /dev/null */
    int seconds;             /* it is killed after this long; 0 means 60 */
    char **output;           /* receives what it printed, to be freed */
    void (*tick)(void *arg); /* called five times a second while it runs */
    void *arg;
};

/* Fails, with the end of what the program printed, unless it exits with 0. */
MUST_CHECK int process_run(const struct process *process, struct error *err);
#define process_call(err, ...) process_run(&(struct process){.argv = ARGV(__VA_ARGS__)}, err)

/* Whether the program is on PATH. */
bool process_exists(const char *program);
/* Adds the sbin folders to PATH, where mkfs and runc live. */
void process_extend_path(void);
/* Becomes this user of the host, for good. */
MUST_CHECK int process_become(const char *user, struct error *err);
/* Removes a folder and all below it, following no link and crossing no mount. */
MUST_CHECK int process_remove_tree(const char *path, struct error *err);
