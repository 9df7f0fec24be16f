#include "cli/admin/sql.h"

#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/net/database_host.h"
#include "paddock/net/database_url.h"

#include <string.h>

void sql_close(PGconn **db)
{
    PQfinish(*db);
}

void sql_clear(PGresult **rows)
{
    PQclear(*rows);
}

static void fail_with_message(PGconn *db, const char *code, const char *context, struct error *err)
{
    AUTO_FREE char *message = xstrdup(PQerrorMessage(db));
    fail(err, code, "%s: %s", context, options_trim(message));
}

static bool is_primary(const PGconn *db)
{
    const char *standby = PQparameterStatus(db, "in_hot_standby");
    return db && (!standby || strcmp(standby, "on") != 0);
}

/* Tries the host's addresses until `best` is a primary. A standby is kept in case there is none. */
static void try_host(const char *url, const struct database_host *host, PGconn **best, struct error *failures)
{
    struct resolver_addresses addresses;
    struct error err;
    if (!database_host_is_known(host, &addresses) && resolver_look_up(host->name, &addresses, &err))
        database_host_note_failure(failures, err.detail);
    for (size_t i = 0; i < addresses.count && !is_primary(*best); i++) {
        AUTO_SQL PGconn *db = database_host_connect(
            url, host, addresses.items[i],
            ARGV("connect_timeout", "10", "application_name", "paddock", "client_encoding", "UTF8"),
            PQconnectdbParams);
        if (PQstatus(db) == CONNECTION_OK) {
            PQfinish(*best);
            *best = TAKE(db);
        } else {
            database_host_note_failure(failures, PQerrorMessage(db));
        }
    }
}

PGconn *sql_connect(const char *url, struct error *err)
{
    if (database_url_check(url, "PADDOCK_DATABASE_URL", err))
        return NULL;
    AUTO_OPTIONS PQconninfoOption *options = database_url_options(url);
    struct database_hosts hosts;
    struct error failures = {0};
    if (database_host_list(options, &hosts, err))
        return NULL;
    AUTO_SQL PGconn *db = NULL;
    for (size_t i = 0; i < hosts.count && !is_primary(db); i++)
        try_host(url, &hosts.items[i], &db, &failures);
    if (!db) {
        fail(err, failures.code, "connect to the database: %s", failures.detail);
        return NULL;
    }
    return sql_run(db, "set client_min_messages = warning", NULL, err) ? NULL : TAKE(db);
}

static void explain(PGconn *db, const PGresult *failed, struct error *err)
{
    const char *field = PQresultErrorField(failed, PG_DIAG_SQLSTATE), *state = field ? field : "";
    const char *dependents = PQresultErrorField(failed, PG_DIAG_MESSAGE_DETAIL);
    if (!strcmp(state, "42501"))
        fail_with_message(
            db, "forbidden",
            "PADDOCK_DATABASE_URL must name a superuser, or the database's owner with CREATEROLE", err);
    else if (!strcmp(state, "2BP01") && dependents) /* PostgreSQL's own hint would advise CASCADE */
        fail(err, "conflict", "%s. Change or remove those, and try again:\n%s",
             PQresultErrorField(failed, PG_DIAG_MESSAGE_PRIMARY), dependents);
    else /* 55P03 is lock_timeout, and 40P01 a deadlock */
        fail_with_message(db, !strcmp(state, "55P03") || !strcmp(state, "40P01") ? SQL_LOCKED : "internal",
                          "the database refused", err);
}

PGresult *sql_query(PGconn *db, const char *text, const char *const *values, struct error *err)
{
    int count = 0;
    while (values && values[count])
        count++;
    AUTO_ROWS PGresult *rows =
        values ? PQexecParams(db, text, count, NULL, values, NULL, NULL, 0) : PQexec(db, text);
    if (PQresultStatus(rows) == PGRES_COMMAND_OK || PQresultStatus(rows) == PGRES_TUPLES_OK)
        return TAKE(rows);

    explain(db, rows, err);
    return NULL;
}

int sql_run(PGconn *db, const char *text, const char *const *values, struct error *err)
{
    AUTO_ROWS PGresult *rows = sql_query(db, text, values, err);
    return rows ? 0 : -1;
}

int sql_exists(PGconn *db, const char *text, const char *const *values, struct error *err)
{
    AUTO_ROWS PGresult *rows = sql_query(db, text, values, err);
    return rows ? PQntuples(rows) > 0 : -1;
}
