/* The programs that `paddock dev` keeps running. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* The child's `folder` as it sees it: a path that works whatever the folder's parents allow. */
#define CHILD_FOLDER "/proc/self/fd/3"

struct child {
    const char *name;   /* its files are NAME.log and NAME.pid */
    json_t *argv, *env; /* owned; `env` is added to ours, less our secrets */
    const char *user;   /* NULL for root */
    const char *folder; /* may be NULL */
    int stop_signal;

    pid_t pid; /* 0 when it is not running */
    int status;
    off_t log_start;
    double started_at, restart_at, delay;
};

/* Makes this process the reaper of orphans and notes SIGTERM, SIGINT and SIGHUP. Logs and pid files go in
 * `dir`. */
void child_supervise(const char *dir);
bool child_interrupted(void);
/* The path of a program that is installed beside this one. To be freed. */
char *child_sibling(const char *program);

MUST_CHECK int child_start(struct child *child, struct error *err);
/* Waits for the child to end by itself, and fails unless it exits with 0. */
MUST_CHECK int child_finish(struct child *child, double seconds, struct error *err);
/* Asks it to stop, and then the same. A child that is not running is fine. */
MUST_CHECK int child_stop(struct child *child, struct error *err);
void child_free(struct child *child);

/* While starting up: waits a moment, and fails if a child has died, a signal has come, or `deadline` has
 * passed. In that last case `err` should hold what is still wrong. */
MUST_CHECK int child_pause(double deadline, struct error *err);
/* Restarts children that die, until a signal comes. */
void child_keep_running(void);
