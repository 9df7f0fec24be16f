/* One non-blocking connection to PostgreSQL, which reconnects by itself. */
#pragma once

#include <libpq-fe.h>
#include <stdbool.h>

struct postgres;

struct postgres_events {
    void (*on_connected)(void *arg);
    /* The answer to a statement. NULL if the connection was lost, with or without one under way. */
    void (*on_result)(void *arg, const PGresult *result);
    void (*on_notification)(const char *payload);
};

struct postgres *postgres_new(const char *url, const struct postgres_events *events, void *arg);
/* The backend's process id, as the peer announced it. A pooler announces a made-up one. */
int postgres_backend(const struct postgres *postgres);
/* One statement at a time, with binary results. `sql` is its text or, if `prepared`, its name. */
void postgres_send(struct postgres *postgres, const char *sql, bool prepared, int count,
                   const char *const *values, const int *sizes, const int *formats);
/* Drops the connection, and makes another after a pause. */
void postgres_reset(struct postgres *postgres, const char *why);
void postgres_free(struct postgres *postgres);
