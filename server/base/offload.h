/* Work that would hold up the loop, on a few threads. It waits in lanes, one for each tenant, which take
 * turns.
 */
#pragma once

#include "paddock/base/error.h"

/* Each kind has threads of its own, so that a store that does not answer holds up no parsing. */
enum offload_kind {
    OFFLOAD_COMPUTE, /* it needs only a processor. A lane has one thread at a time */
    OFFLOAD_STORE,   /* it waits for the object store. A lane has at most half of the threads */
};

MUST_CHECK int offload_open(struct error *err);
/* Waits for what is running, and fails what is queued. */
void offload_close(void);

/* `run` gets a thread, and must use nothing that the loop may change. `done` is called once, on the loop,
 * with NULL or its failure; if the lane is full, that is at once. */
void offload_start(enum offload_kind kind, const char *lane, int (*run)(void *arg, struct error *err),
                   void (*done)(void *arg, const struct error *err), void *arg);
