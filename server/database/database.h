/* The connections to PostgreSQL. Every request is one call of a function in schema `api`, and one
 * transaction. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* What a function gave. All of it is borrowed. */
struct result {
    int status;
    json_t *body; /* the public answer; with an error, more members for the problem document */
    json_t *more; /* for the handler: `worker` and `sandbox` if the call may use one, and so on */
    const unsigned char *data;
    size_t size;
};

struct database_settings {
    const char *url;
    const char *listen_url; /* for LISTEN, which does not pass a transaction pooler; NULL means `url` */
    long connections;
};

/* Requests wait in lanes that take turns, so that one tenant's flood delays only itself. */
#define DATABASE_LANE_SYSTEM "system"
#define DATABASE_LANE_STRANGERS "strangers"

/* `err` is NULL on success. `result` never is. */
typedef void database_done(void *arg, const struct error *err, const struct result *result);

MUST_CHECK int database_open(const struct database_settings *settings, struct error *err);
/* Takes `request` and copies the data. `done`, which may be NULL, is called once, on a later turn of the
 * loop. */
void database_call(const char *lane, const char *function, json_t *request, const void *data, size_t size,
                   database_done *done, void *arg);
bool database_is_up(void);
/* Whether the loop was broken because this server must not use the database. */
bool database_was_refused(void);
/* Fails what is still pending. */
void database_close(void);
