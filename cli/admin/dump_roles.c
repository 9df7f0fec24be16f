/* `paddock dump-roles`: the part of a backup for which pg_dumpall would need a superuser. */
#include "cli/admin/admin.h"
#include "cli/admin/migrate.h"
#include "paddock/base/embedded.h"
#include "paddock/base/options.h"

static const char usage[] =
    "usage: paddock dump-roles\n\n"
    "Prints a script for psql that prepares an empty database for pg_restore: it makes the roles that\n"
    "this database's dump names. Passwords are included only if a superuser runs this.";

int cli_dump_roles(int argc, char **argv, struct error *err)
{
    const char *url = NULL;
    const struct option_spec specs[] = {SQL_URL_OPTION(&url), {0}};
    int rest = options_parse(usage, specs, argc, argv, err);
    if (rest)
        return rest < 0 ? -1 : fail(err, "invalid_request", "dump-roles takes no arguments; see --help");
    AUTO_SQL PGconn *db = sql_connect(url, err);
    if (!db || migrate_check(db, err))
        return -1;
    AUTO_ROWS PGresult *rows = sql_query(db, embedded_find("cli/admin/dump_roles.sql")->data, NULL, err);
    if (!rows)
        return -1;
    printf("\\set ON_ERROR_STOP on\n\\encoding UTF8\nbegin;\nset local paddock.backup = %s;\n\n%scommit;\n",
           PQgetvalue(rows, 0, 0), embedded_find("cli/admin/restore_roles.sql")->data);
    return fflush(stdout) || ferror(stdout) ? fail_errno(err, "write the script") : 0;
}
