/* The connections to PostgreSQL. Every request is one call of a function in schema `api`, and one
 * transaction or a part of one. */
#pragma once

#include "paddock/base/error.h"
#include "server/database/result.h"

#include <stdbool.h>

struct database_settings {
    const char *url;
    const char *listen_url; /* for LISTEN, which does not pass a transaction pooler; NULL means `url` */
    long connections;
};

/* Requests wait in lanes that take turns, so that one tenant's flood delays only itself. */
#define DATABASE_LANE_SYSTEM "system"
#define DATABASE_LANE_PACKS "packs" /* their sweep, which can be slow */
#define DATABASE_LANE_STRANGERS "strangers"
#define DATABASE_LANE_SIGNATURES "signatures" /* the search of all tokens for an E2B URL's */
#define DATABASE_LANE_VISITORS "visitors"     /* who have a share's URL or a traffic token */

/* `err` is NULL on success. `result` never is. */
typedef void database_done(void *arg, const struct error *err, const struct result *result);

/* What the database says of topics, such as "command:ID". */
struct database_topic_events {
    void (*on_changed)(const char *topic);        /* by a transaction of this server's */
    void (*on_notification)(const char *payload); /* from any server's api.notify */
    void (*on_listening)(void);                   /* notifications may have been missed before this */
};
/* A transaction left orders for a worker. `policy` is borrowed, and may be NULL. */
typedef void database_poke(const char *key_id, const char *url, json_t *policy);

/* Both must be registered before database_open. */
void database_on_topics(const struct database_topic_events *events);
void database_on_poke(database_poke *handler);

MUST_CHECK int database_open(const struct database_settings *settings, struct error *err);
/* Takes `request` and copies the data. `done`, which may be NULL, is called once, on a later turn of the
 * loop; after database_close, at once. */
void database_call(const char *lane, const char *function, json_t *request, const void *data, size_t size,
                   database_done *done, void *arg);
/* The same for a brief api.call of a tenant's, which may share its transaction with others of them. */
void database_call_batched(const char *tenant_id, json_t *request, database_done *done, void *arg);
/* Whether the loop was broken because this server must not use the database. */
bool database_was_refused(void);
/* Fails what is still pending. */
void database_close(void);
