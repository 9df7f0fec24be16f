#include "cli/admin/roles.h"

#include "paddock/base/embedded.h"

/* The setting paddock.roles holds what the names start with: nothing in an empty database, and "paddock" in
 * one of the first release. */
static const char find[] =
    "select set_config('paddock.roles', coalesce(("
    "    select regexp_replace(pg_get_userbyid(relowner), '_owner$', '') from pg_class"
    "    where relnamespace = to_regnamespace('paddock') and relname = 'installation'), ''), true);"
    "select where current_setting('paddock.roles') not in ('', 'paddock') and not exists ("
    "    select from pg_shdepend join pg_database d on d.oid = dbid join pg_roles r on r.oid = refobjid"
    "    where datname <> current_database() and rolname = current_setting('paddock.roles') || '_owner')";

/* paddock_owner is also the name of a request's parameter, so it counts as the role only after a word that
 * introduces one. */
static const char rename_roles[] =
    "select regexp_replace(regexp_replace($1,"
    "    '\\m((?:role|to|from|authorization)\\s+)paddock_owner\\M', '\\1' || prefix || '_owner', 'g'),"
    "    '\\mpaddock(_tenant|_reporting)\\M', prefix || '\\1', 'g')"
    "from current_setting('paddock.roles') as prefix";

int roles_find(PGconn *db, struct error *err)
{
    return sql_exists(db, find, NULL, err);
}

static int run(PGconn *db, const char *text, struct error *err)
{
    AUTO_ROWS PGresult *renamed = sql_query(db, rename_roles, ARGV(text), err);
    return renamed ? sql_run(db, PQgetvalue(renamed, 0, 0), NULL, err) : -1;
}

int roles_run_file(PGconn *db, const char *path, struct error *err)
{
    const struct embedded *file = embedded_find(path);
    if (!file)
        return fail(err, "internal", "%s is not built into this program", path);
    if (!run(db, file->data, err))
        return sql_run(db, "reset role", NULL, err);
    struct error cause = *err;
    return fail(err, cause.code, "apply %s: %s", path, cause.detail);
}

int roles_run_file_as_owner(PGconn *db, const char *path, struct error *err)
{
    return run(db, "set local role paddock_owner", err) ? -1 : roles_run_file(db, path, err);
}

int roles_replace(PGconn *db, struct error *err)
{
    return roles_run_file(db, "server/sql/install/roles.sql", err);
}
