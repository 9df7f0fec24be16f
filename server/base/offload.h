/* Blocking work, on a few threads, so that the loop goes on. */
#pragma once

#include "server/call/call.h"

#define OFFLOAD_QUEUE_MAX 256

MUST_CHECK int offload_open(struct error *err);
/* Waits for what is running, and fails what is queued. */
void offload_close(void);

/* `run` gets a thread, and must share nothing with the loop. `done` is called once, on the loop, with NULL or
 * its failure; if the queue is full, that is at once. */
void offload_start(int (*run)(void *arg, struct error *err), void (*done)(void *arg, const struct error *err),
                   void *arg);
/* The same as a step of a call: `run` gets the call's context. A failure is answered here, and `next` is not
 * called. */
void offload_step(struct call *call, int (*run)(void *context, struct error *err), call_step *next);
