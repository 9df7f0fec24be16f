/* The queue of what the worker has to tell the database. Its items go to a server in batches. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct report {
    json_t *item;     /* taken */
    const void *data; /* copied; `offset` and `size` are added to the item */
    size_t size;
    const char *server; /* preferred, if it is one of --server; may be NULL */
    double linger;      /* how many seconds it may wait, to share a commit with what follows */
    /* Called when the database has the item; never after report_close. May be NULL. */
    void (*on_durable)(void *arg, const json_t *item);
    void *arg;
};

/* After servers_open. */
void report_open(void);
/* Drops what is still queued. Call it before http_client_close. */
void report_close(void);

/* Items reach the database in order, and are sent until they have. */
void report_add(const struct report *report);
#define report_item(taken) report_add(&(struct report){.item = (taken)})
/* How many are waiting. The queue refuses nothing: each source bounds what it adds. */
size_t report_backlog(void);
/* Whether items could not be delivered within the last few seconds. */
bool report_is_delayed(void);
