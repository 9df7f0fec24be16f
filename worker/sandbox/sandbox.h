/* The sandboxes of this worker, by scope: what is wanted of each, and the steps that bring it about. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/id.h"
#include "paddock/base/map.h"
#include "paddock/base/memory.h"

#include <stdbool.h>

enum sandbox_state { SANDBOX_STOPPED, SANDBOX_STARTING, SANDBOX_READY, SANDBOX_STOPPING };

/* Work that needs the guest. `on_ready` is called once, in order of arrival, with NULL or the reason why not.
 */
struct waiter {
    TAILQ_ENTRY(waiter) link;
    struct sandbox *sandbox; /* NULL unless it is waiting */
    void (*on_ready)(void *arg, const struct error *err);
    void *arg;
};

struct sandbox {
    TAILQ_ENTRY(sandbox) link;
    char scope_id[ID_SIZE];
    enum sandbox_state state;
    json_int_t generation;
    json_t *spec; /* the latest `sandbox` from a server; NULL if none has come since the worker started */
    struct egress *egress;
    TAILQ_HEAD(, waiter) waiters;
    TAILQ_HEAD(, command) commands;
    TAILQ_HEAD(, stream) streams;
    size_t command_count, stream_count, helper_count;
    size_t unreported_events, unreported_bytes;

    /* Of the running container */
    json_t *record; /* see record.h */
    const struct image *image;
    struct channel *channel;
    struct event *death;
    int oom_counter;
    bool adopted;

    /* What has been ordered, and is reported when the container is gone. A generation of -1 is none. */
    json_int_t stop_when_idle, stopped;
    bool erase;

    struct job *job; /* one at a time */
    json_t *plan;    /* its input */
    struct timer *turn, *patience;
};

TAILQ_HEAD(sandbox_list, sandbox);
extern struct sandbox_list sandboxes;

/* Adopts what the last worker left running. */
MUST_CHECK int sandbox_open(struct error *err);
/* Leaves every container running. */
void sandbox_close(void);

struct sandbox *sandbox_find(const char *scope_id);
/* Applies a server's `sandbox`. The result lasts for this turn of the loop, and while anything uses it. */
struct sandbox *sandbox_want(json_t *spec, struct error *err);
/* The same for work on the scope's disk alone, which wants no container. */
struct sandbox *sandbox_borrow(const char *scope_id, struct error *err);
/* For the pool: a stopped sandbox of no scope. It keeps a reference to `kind` as its spec. */
struct sandbox *sandbox_new_blank(json_t *kind);
void sandbox_wait(struct sandbox *sandbox, struct waiter *waiter,
                  void (*on_ready)(void *arg, const struct error *err), void *arg);
void sandbox_unwait(struct waiter *waiter);
/* Says that something has changed; the sandbox takes its next step later in this turn. */
void sandbox_nudge(struct sandbox *sandbox);
/* If it is ready and has waiters, it takes that step now. */
void sandbox_hurry(struct sandbox *sandbox);
/* The guest died, or cannot be trusted any more: its commands are lost, and the container is removed. */
void sandbox_fail(struct sandbox *sandbox, const char *why);

/* Orders from a sync. Each reports its outcome. */
void sandbox_stop(const char *scope_id, json_int_t generation, bool force);
void sandbox_delete(const char *scope_id);
/* The scope has gone to another worker, and may come back in a later generation. */
void sandbox_discard(const char *scope_id, json_int_t generation);
void sandbox_set_policy(json_t *json);
