#include "cli/admin/login.h"

#include "cli/client/client.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "paddock/net/database_host.h"
#include "paddock/net/database_url.h"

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

/* The value that a setting of the administrator's has in another login's URL, or NULL. */
static const char *inherit(const PQconninfoOption *option, bool in_url, enum login_kind kind)
{
    static const char *const not_inherited[] = {"host",     "port",    "dbname",      "user",
                                                "passfile", "service", "servicefile", "client_encoding"};
    const char *keyword = option->keyword, *value = option->val;
    if (!value || !*value || (!in_url && option->compiled && !strcmp(value, option->compiled)))
        return NULL;
    for (size_t i = 0; i < COUNT(not_inherited); i++)
        if (!strcmp(keyword, not_inherited[i]))
            return NULL;
    /* libpq marks the options that are secrets or debugging aids, and those are left out. The exception is
     * the password for `sslkey`, which a server needs. */
    if (*option->dispchar)
        return kind == LOGIN_SERVER && !strcmp(keyword, "sslpassword") ? value : NULL;
    /* A server must find the primary. A dashboard's sessions are read-only even there. */
    if (!strcmp(keyword, "target_session_attrs") &&
        !strcmp(value, kind == LOGIN_SERVER ? "any" : "read-write"))
        return kind == LOGIN_SERVER ? NULL : "primary";
    return value;
}

static void print_hosts(FILE *url, PGconn *db, const PQconninfoOption *options)
{
    struct database_hosts hosts;
    struct error ignored;
    if (database_host_list(options, &hosts, &ignored)) /* it has passed this in sql_connect */
        return;
    for (size_t i = 0; i < hosts.count; i++) {
        const struct database_host *host = &hosts.items[i];
        const char *name = *host->name ? host->name : host->address;
        if (!*name && hosts.count == 1)
            name = PQhost(db);
        bool is_ipv6 = strchr(name, ':') && !name[strspn(name, "0123456789abcdefABCDEF:.")];
        fprintf(url, "%s%s:%s", i ? "," : "", is_ipv6 ? PATH("[%s]", name) : ESCAPED(name),
                *host->port ? ESCAPED(host->port) : "5432");
    }
}

char *login_url(PGconn *db, const char *admin_url, enum login_kind kind, const char *name,
                const char *password)
{
    AUTO_OPTIONS PQconninfoOption *given = must(PQconninfoParse(admin_url, NULL));
    AUTO_OPTIONS PQconninfoOption *options = database_url_options(admin_url);
    char *text, separator = '?';
    size_t size;
    FILE *url = must(open_memstream(&text, &size));
    fprintf(url, "postgresql://%s:%s@", ESCAPED(name), ESCAPED(password));
    print_hosts(url, db, options);
    fprintf(url, "/%s", ESCAPED(PQdb(db)));
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        const char *value = inherit(option, *database_url_option(given, option->keyword), kind);
        if (!value)
            continue;
        fprintf(url, "%c%s=%s", separator, option->keyword, ESCAPED(value));
        separator = '&';
    }
    fclose(url);
    return must(text);
}
