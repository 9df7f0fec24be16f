/* File helpers that have served a call and wait for another, which then needs no fork. They last a moment,
 * and do not count as the sandbox's processes. */
#pragma once

#include <event2/bufferevent.h>
#include <jansson.h>
#include <sys/types.h>

#define SPARES_MAX 4

/* Zeroed, it has none. */
struct spares {
    struct spare {
        struct bufferevent *connection; /* NULL for a free place */
        pid_t pid;                      /* on the host */
        json_t *identity;
    } items[SPARES_MAX];
};

/* What a helper that serves this request must have in common with one that serves another. It is NULL if the
 * request needs a helper of its own. */
json_t *spares_identity(const json_t *request);
/* Takes the connection. */
void spares_keep(struct spares *spares, struct bufferevent *connection, json_t *identity);
/* NULL if there is none of that identity. */
struct bufferevent *spares_take(struct spares *spares, const json_t *identity);
void spares_dismiss(struct spares *spares);
/* Returns how many there are. */
size_t spares_list(const struct spares *spares, pid_t pids[SPARES_MAX]);
