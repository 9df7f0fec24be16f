#include "cli/admin/login.h"

#include "cli/client/client.h"
#include "paddock/base/memory.h"

#include <stdlib.h>
#include <string.h>

#define NAME_LIMIT 63

int login_exists(PGconn *db, const char *name, struct error *err)
{
    return sql_exists(db, "select from pg_roles where rolname = $1", ARGV(name), err);
}

/* Statements about roles take no parameters, so PostgreSQL's format() does the quoting. */
static int run_formatted(PGconn *db, const char *format, const char *name, const char *value,
                         struct error *err)
{
    /* A longer name would be cut short without an error, and might then be another role's. */
    if (!*name || strlen(name) > NAME_LIMIT)
        return fail(err, "invalid_request", "a login's name must have 1 to %d bytes: %s", NAME_LIMIT, name);
    AUTO_ROWS PGresult *rows =
        sql_query(db, "select format($1, $2::text, $3::text)", ARGV(format, name, value), err);
    return rows ? sql_run(db, PQgetvalue(rows, 0, 0), NULL, err) : -1;
}

int login_set_password(PGconn *db, const char *name, const char *password, struct error *err)
{
    AUTO_FREE char *hash = must(PQencryptPasswordConn(db, password, name, "scram-sha-256"));
    return run_formatted(db, "alter role %I password %L", name, hash, err);
}

int login_create(PGconn *db, const char *name, const char *password, struct error *err)
{
    return run_formatted(db, "create role %I login", name, "", err)
               ? -1
               : login_set_password(db, name, password, err);
}

int login_drop(PGconn *db, const char *name, struct error *err)
{
    return run_formatted(db, "drop role %I", name, "", err);
}

static const char *setting(const PQconninfoOption *options, const char *keyword, const char *otherwise)
{
    for (; options->keyword; options++)
        if (!strcmp(options->keyword, keyword) && options->val && *options->val)
            return options->val;
    return otherwise;
}

char *login_url(PGconn *db, const char *name, const char *password)
{
    /* The options for the server's address and certificate are copied. Those that identify the administrator
     * are not. */
    static const char *const inherited[] = {"hostaddr", "sslmode", "sslrootcert", "target_session_attrs"};
    PQconninfoOption *options = must(PQconninfo(db));
    char *url = xprintf("postgresql://%s:%s@%s:%s/%s", ESCAPED(name), ESCAPED(password),
                        ESCAPED(setting(options, "host", PQhost(db))),
                        ESCAPED(setting(options, "port", "5432")), ESCAPED(PQdb(db)));
    for (size_t i = 0; i < COUNT(inherited); i++) {
        const char *value = setting(options, inherited[i], NULL);
        if (!value || !strcmp(value, "prefer") || !strcmp(value, "any"))
            continue;
        AUTO_FREE char *shorter = url;
        url = xprintf("%s%c%s=%s", shorter, strchr(shorter, '?') ? '&' : '?', inherited[i], ESCAPED(value));
    }
    PQconninfoFree(options);
    return url;
}
