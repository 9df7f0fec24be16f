/* The only process in which libgit2 runs. It is the worker's program started afresh, so it has none of the
 * worker's memory or environment; chrooted, with no privileges, few system calls, and limits. What it answers
 * is as hostile as what it read. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/uplink/tree_job.h"

#define JAIL_ARGUMENT "--git-helper"
#define AUTO_JAIL __attribute__((cleanup(jail_close)))

/* It starts at the first request. */
struct jail {
    const struct tree_job *job;
    const char *folder; /* its root */
    pid_t pid;
    int socket;
};

/* Takes `head`. The requests are in git_helper.h. */
MUST_CHECK int jail_ask(struct jail *jail, json_t *head, const void *data, size_t size, struct frame *answer,
                        struct error *err);
void jail_close(struct jail *jail);

/* The process itself. */
_Noreturn void jail_main(void);
