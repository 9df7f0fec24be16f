/* The queue of what the worker has to tell the database. Its items go to a server in batches.
 *
 * Each tenant has a lane with one batch under way at a time, so no tenant waits for another's items. Within a
 * lane, the items about one thing, such as a command, form a chain. A chain keeps its order, and one that the
 * database defers holds up no other. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct report {
    json_t *item;     /* taken */
    const void *data; /* copied; `offset` and `size` are added to the item */
    size_t size;
    const char *server; /* preferred, if it is one of --server; may be NULL */
    double linger;      /* how many seconds it may wait, to share a commit with what follows */
    bool journaled;     /* the caller has it on disk, so report_close need not save it */
    /* Called when the database has the item; never after report_close. May be NULL. */
    void (*on_durable)(void *arg, const json_t *item);
    void *arg;
};

struct report_events {
    /* Empty if it is not known. Such a scope's items share a lane with those about the worker itself. */
    const char *(*tenant_of)(const char *scope_id);
    /* The command's tenant has no room for more output. This comes before the batch's on_durable calls. */
    void (*on_truncate)(const char *scope_id, const char *command_id);
};

/* After servers_open. It queues what the last worker left unsent. */
void report_open(const struct report_events *events);
/* Saves what is still queued, for the next worker. Call it before http_client_close. */
void report_close(void);

/* Items are sent until the database has them. `stopped`, `died` and `deleted` follow all of their scope's
 * earlier items. */
void report_add(const struct report *report);
#define report_item(taken) report_add(&(struct report){.item = (taken)})
/* How many are waiting. The queue refuses nothing: each source bounds what it adds. */
size_t report_backlog(void);
/* Whether any output or exit of the scope's commands is among them. */
bool report_has_results(const char *scope_id);
/* Whether the items about the worker itself, such as images, are held up. */
bool report_is_delayed(void);
