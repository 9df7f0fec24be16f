#include "cli/admin/sql.h"

#include "paddock/base/memory.h"
#include "paddock/base/options.h"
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

PGconn *sql_connect(const char *url, struct error *err)
{
    /* libpq's own complaint about a malformed URL would quote the password. */
    PQconninfoOption *parsed = url ? PQconninfoParse(url, NULL) : NULL;
    if (!parsed) {
        fail(err, "invalid_request",
             "set PADDOCK_DATABASE_URL to postgresql://USER:PASSWORD@HOST/DATABASE, with any punctuation in "
             "the password percent-encoded");
        return NULL;
    }
    PQconninfoFree(parsed);
    if (database_url_check(url, err))
        return NULL;
    AUTO_SQL PGconn *db =
        PQconnectdbParams(ARGV("connect_timeout", "application_name", "client_encoding", "dbname"),
                          ARGV("10", "paddock", "UTF8", url), true);
    if (PQstatus(db) != CONNECTION_OK) {
        fail_with_message(db, "database_unavailable", "connect to the database", err);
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
