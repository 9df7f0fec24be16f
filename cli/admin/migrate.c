#include "cli/admin/migrate.h"

#include "cli/admin/admin.h"
#include "cli/admin/roles.h"
#include "cli/admin/routines.h"
#include "cli/terminal/output.h"
#include "paddock/base/embedded.h"
#include "paddock/base/file.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/schema.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOLDER "migrations/"
#define FIRST_RELEASED_VERSION 28 /* the migrations up to it only work together, on an empty database */

/* API calls queue behind a lock that a migration waits for, so it soon gives way and lets them through. The
 * wait is longer than PostgreSQL's deadlock_timeout, after which an autovacuum gives way to it. */
#define LOCK_WAIT "2s"
#define PAUSE_SECONDS 2
#define DEFAULT_TIMEOUT_SECONDS 600

struct changes {
    int migrations;
    bool routines;
};

/* The lock lasts for one transaction, so it also works through a pooler. Its number spells "paddock". */
static const char begin[] = "begin isolation level read committed;"
                            "set local lock_timeout = '" LOCK_WAIT "';"
                            "select pg_advisory_xact_lock(x'706164646f636b'::bigint);"
                            "create table if not exists public.paddock_migrations ("
                            "    version int primary key,"
                            "    name text not null,"
                            "    applied_at timestamptz not null default now())";

static const char open_transactions[] = "select array_agg(distinct virtualtransaction) from pg_locks";

/* Those of the transactions in $1 that are still open, and hold a lock on a table or view of ours, or the
 * advisory lock above. Their queries are left out, since a query may hold a secret. */
static const char blockers[] =
    "select string_agg(who, ', ') from ("
    "    select distinct format('process %s (login %s, application \"%s\")', a.pid, a.usename,"
    "                           a.application_name) as who"
    "    from pg_locks l join pg_stat_activity a using (pid) left join pg_class c on c.oid = l.relation"
    "    where l.granted and l.virtualtransaction = any ($1::text[]) and a.datname = current_database()"
    "      and (c.relnamespace in (to_regnamespace('paddock'), to_regnamespace('reporting'))"
    "           or (l.classid::bigint << 32 | l.objid::bigint) = x'706164646f636b'::bigint)"
    "    limit 4) as found";

static int read_version(PGconn *db, struct error *err)
{
    int migrated =
        sql_exists(db, "select where to_regclass('public.paddock_migrations') is not null", NULL, err);
    if (migrated <= 0)
        return migrated;
    AUTO_ROWS PGresult *rows =
        sql_query(db, "select coalesce(max(version), 0) from public.paddock_migrations", NULL, err);
    int version = rows ? (int)strtol(PQgetvalue(rows, 0, 0), NULL, 10) : -1;
    if (version > schema_version)
        return fail(err, "conflict",
                    "the database's schema is version %d, newer than this program's %d: upgrade Paddock",
                    version, schema_version);
    if (version > 0 && version < FIRST_RELEASED_VERSION)
        return fail(err, "conflict",
                    "the database's schema is version %d, and this program upgrades only version %d and "
                    "later: start with an empty database, or first migrate with Paddock's first release",
                    version, FIRST_RELEASED_VERSION);
    return version;
}

/* Applies the migrations after `version`. Returns how many those were, or -1. */
static int apply_pending(PGconn *db, int version, struct error *err)
{
    int count = 0;
    for (const struct embedded *file = embedded_files; file->path; file++) {
        if (strncmp(file->path, FOLDER, strlen(FOLDER)) != 0)
            continue;
        const char *name = file->path + strlen(FOLDER);
        long number = strtol(name, NULL, 10);
        if (number <= version)
            continue;
        if (roles_run_file(db, file->path, err) ||
            sql_run(db, "insert into public.paddock_migrations (version, name) values ($1, $2)",
                    ARGV(PATH("%ld", number), name), err))
            return -1;
        count++;
    }
    return count;
}

/* On failure it leaves the transaction open. */
static int try_once(PGconn *db, struct changes *changes, struct error *err)
{
    int version = sql_run(db, begin, NULL, err) ? -1 : read_version(db, err);
    int own_roles = version < 0 ? -1 : roles_find(db, err);
    if (own_roles < 0)
        return -1;
    int current = own_roles && version == schema_version ? routines_are_current(db, err) : 0;
    if (current < 0)
        return -1;
    *changes = (struct changes){.routines = !current};
    if (!current &&
        (routines_clear(db, err) || (!own_roles && roles_replace(db, err)) ||
         (changes->migrations = apply_pending(db, version, err)) < 0 || routines_install(db, err)))
        return -1;
    return sql_run(db, "commit", NULL, err);
}

/* Names the sessions that kept a lock all through a try. `before` is from just before that try. */
static char *describe_blockers(PGconn *db, const PGresult *before)
{
    struct error ignored;
    AUTO_ROWS PGresult *rows = sql_query(db, blockers, ARGV(PQgetvalue(before, 0, 0)), &ignored);
    return xstrdup(rows && !PQgetisnull(rows, 0, 0) ? PQgetvalue(rows, 0, 0) : "another session");
}

static int migrate(PGconn *db, long timeout, struct changes *changes, struct error *err)
{
    const char *encoding = PQparameterStatus(db, "server_encoding");
    if (encoding && strcmp(encoding, "UTF8") != 0)
        return fail(err, "invalid_request", "the database's encoding is %s: create it with ENCODING 'UTF8'",
                    encoding);
    for (double deadline = loop_now() + (double)timeout;; sleep(PAUSE_SECONDS)) {
        AUTO_ROWS PGresult *before = sql_query(db, open_transactions, NULL, err);
        if (!before)
            return -1;
        if (!try_once(db, changes, err))
            return 0;
        if (strcmp(err->code, SQL_LOCKED) != 0 || sql_run(db, "rollback", NULL, err))
            return -1;
        AUTO_FREE char *who = describe_blockers(db, before);
        if (loop_now() >= deadline)
            return fail(err, "conflict",
                        "the migration is still blocked by %s, and has changed nothing: let that transaction "
                        "end, or end it with pg_terminate_backend(), and try again",
                        who);
        output_line(stderr, "The migration is blocked by %s. It rolled back, and tries again in %d seconds.",
                    who, PAUSE_SECONDS);
    }
}

int migrate_apply(PGconn *db, struct error *err)
{
    return migrate(db, DEFAULT_TIMEOUT_SECONDS, &(struct changes){0}, err);
}

int migrate_check(PGconn *db, struct error *err)
{
    int version = read_version(db, err);
    if (version >= 0 && version < schema_version)
        return fail(err, "conflict", "the database's schema is version %d, not %d: run paddock migrate",
                    version, schema_version);
    int current = version < 0 ? -1 : routines_are_current(db, err);
    if (!current)
        return fail(err, "conflict", "the database's routines are not this program's: run paddock migrate");
    return current < 0 ? -1 : 0;
}

int cli_migrate(int argc, char **argv, struct error *err)
{
    const char *url = NULL;
    long timeout = DEFAULT_TIMEOUT_SECONDS;
    const struct option_spec specs[] = {
        SQL_URL_OPTION(&url),
        {"timeout", NULL, "SECONDS", "how long to keep trying while other sessions hold locks that it needs",
         .number = &timeout, .max = 86400},
        {0},
    };
    int rest =
        options_parse("usage: paddock migrate [OPTIONS]\n\nBrings the database's schema up to date, in "
                      "one transaction. Safe to run twice, or twice at once.",
                      specs, argc, argv, err);
    if (rest)
        return rest < 0 ? -1 : fail(err, "invalid_request", "migrate takes no arguments; see --help");
    struct changes changes = {0};
    AUTO_SQL PGconn *db = sql_connect(url, err);
    if (!db || migrate(db, timeout, &changes, err))
        return -1;
    printf("The schema is at version %d; routines %s; migrations applied: %d.\n", schema_version,
           changes.routines ? "installed" : "unchanged", changes.migrations);
    return 0;
}
