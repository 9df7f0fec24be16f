#include "cli/admin/migrate.h"

#include "cli/admin/admin.h"
#include "paddock/base/embedded.h"
#include "paddock/base/options.h"

#include <stdlib.h>
#include <string.h>

#define FOLDER "migrations/"

/* The lock lasts for one transaction, so it also works through a pooler. Its number spells "paddock". */
static const char begin[] = "begin isolation level read committed;"
                            "set local lock_timeout = '10min';"
                            "select pg_advisory_xact_lock(x'706164646f636b'::bigint);"
                            "create table if not exists public.paddock_migrations ("
                            "    version int primary key,"
                            "    name text not null,"
                            "    applied_at timestamptz not null default now())";

static int read_version(PGconn *db, struct error *err)
{
    int migrated =
        sql_exists(db, "select where to_regclass('public.paddock_migrations') is not null", NULL, err);
    if (migrated <= 0)
        return migrated;
    AUTO_ROWS PGresult *rows =
        sql_query(db, "select coalesce(max(version), 0) from public.paddock_migrations", NULL, err);
    int version = rows ? (int)strtol(PQgetvalue(rows, 0, 0), NULL, 10) : -1;
    if (version > SCHEMA_VERSION)
        return fail(err, "conflict",
                    "the database's schema is version %d, newer than this program's %d: upgrade Paddock",
                    version, SCHEMA_VERSION);
    return version;
}

/* The migration that follows `version`, or NULL. */
static const struct embedded *find_next(int version)
{
    for (const struct embedded *file = embedded_files; file->path; file++)
        if (!strncmp(file->path, FOLDER, strlen(FOLDER)) && version-- == 0)
            return file;
    return NULL;
}

/* Returns 1 if it applied one, 0 if none was left, or -1. */
static int apply_next(PGconn *db, struct error *err)
{
    int version = sql_run(db, begin, NULL, err) ? -1 : read_version(db, err);
    if (version < 0)
        return -1;
    const struct embedded *file = find_next(version);
    if (!file)
        return sql_run(db, "commit", NULL, err);

    const char *name = file->path + strlen(FOLDER);
    char number[16];
    snprintf(number, sizeof number, "%d", version + 1);
    if (sql_run(db, file->data, NULL, err) || sql_run(db, "reset role", NULL, err) ||
        sql_run(db, "insert into public.paddock_migrations (version, name) values ($1, $2)",
                ARGV(number, name), err) ||
        sql_run(db, "commit", NULL, err))
        return fail(err, "internal", "apply %s: %s", name, err->detail);
    return 1;
}

int migrate_apply(PGconn *db, struct error *err)
{
    const char *encoding = PQparameterStatus(db, "server_encoding");
    if (encoding && strcmp(encoding, "UTF8") != 0)
        return fail(err, "invalid_request", "the database's encoding is %s: create it with ENCODING 'UTF8'",
                    encoding);
    int count = 0, applied;
    while ((applied = apply_next(db, err)) > 0)
        count++;
    return applied < 0 ? -1 : count;
}

int migrate_check(PGconn *db, struct error *err)
{
    int version = read_version(db, err);
    if (version >= 0 && version < SCHEMA_VERSION)
        return fail(err, "conflict", "the database's schema is version %d, not %d: run paddock migrate",
                    version, SCHEMA_VERSION);
    return version < 0 ? -1 : 0;
}

int cli_migrate(int argc, char **argv, struct error *err)
{
    const char *url = NULL;
    const struct option_spec specs[] = {SQL_URL_OPTION(&url), {0}};
    int rest = options_parse("usage: paddock migrate\n\nBrings the database's schema up to date. Safe to run "
                             "twice, or twice at once.",
                             specs, argc, argv, err);
    if (rest)
        return rest < 0 ? -1 : fail(err, "invalid_request", "migrate takes no arguments; see --help");
    AUTO_SQL PGconn *db = sql_connect(url, err);
    int count = db ? migrate_apply(db, err) : -1;
    if (count < 0)
        return -1;
    printf("The schema is at version %d; migrations applied: %d.\n", SCHEMA_VERSION, count);
    return 0;
}
