/* The worker's calls to servers: the queue of report items, and single requests. */
#pragma once

#include "paddock/http/client.h"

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

/* Posts a frame to a path such as "/internal/ask", on each server in turn until one answers. `done` is called
 * once, on a later turn of the loop or from http_client_close. */
void report_post(const char *path, const json_t *head, double seconds,
                 void (*done)(void *arg, const struct http_reply *reply), void *arg);
/* Seconds since a server last answered with 2xx, or since the worker started. */
double report_silence(void);
