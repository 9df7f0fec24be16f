/* An administrator's blocking connection to PostgreSQL. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/process.h"

#include <libpq-fe.h>

#define AUTO_SQL __attribute__((cleanup(sql_close)))
#define AUTO_ROWS __attribute__((cleanup(sql_clear)))

/* The entry of an options table that reads the administrator's URL. It holds a password, so it is no flag. */
#define SQL_URL_OPTION(url)                                                                                  \
    {                                                                                                        \
        .variable = "PADDOCK_DATABASE_URL", .text = (url),                                                   \
        .help = "the database, as a superuser or as its owner with CREATEROLE"                               \
    }

/* The error's code when a lock could not be had, so that the transaction may be tried again. */
#define SQL_LOCKED "locked"

void sql_close(PGconn **db);
void sql_clear(PGresult **rows);

/* `url` may be NULL, which fails with advice. */
PGconn *sql_connect(const char *url, struct error *err);
/* `values` ends with NULL. Without it, `text` may hold several statements. */
PGresult *sql_query(PGconn *db, const char *text, const char *const *values, struct error *err);
MUST_CHECK int sql_run(PGconn *db, const char *text, const char *const *values, struct error *err);
/* 1 if the query gives a row, 0 if it gives none, or -1. */
MUST_CHECK int sql_exists(PGconn *db, const char *text, const char *const *values, struct error *err);
