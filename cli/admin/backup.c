/* `paddock backup`: what a backup and a restore need besides pg_dump and a copy of the store. */
#include "cli/admin/admin.h"
#include "cli/admin/keys.h"
#include "cli/admin/migrate.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <errno.h>
#include <event2/buffer.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define RENEW_SECONDS 30
#define LOOK_MICROSECONDS 50000
#define LISTING_MAX_MIB 512

static const char usage[] =
    "usage: paddock backup hold -- COMMAND [ARGUMENT...]\n"
    "       paddock backup restored [--allow-missing] <LISTING\n\n"
    "  hold      runs COMMAND, and keeps the servers from erasing anything in the store until it ends\n"
    "  restored  prepares a restored database for empty workers, before any server starts on it.\n"
    "            LISTING has a line for each object of the restored store, which ends with its name";

/* A dump has no statistics. Without a superuser, ANALYZE warns of each catalog that it skips. */
static const char begin_restore[] = "begin; set local client_min_messages = error; analyze";

static PGconn *connect_checked(const char *url, struct error *err)
{
    AUTO_SQL PGconn *db = sql_connect(url, err);
    return !db || migrate_check(db, err) ? NULL : TAKE(db);
}

/* A backup may take hours, so each step has a connection of its own. */
static PGresult *ask(const char *url, const char *query, const char *hold, struct error *err)
{
    AUTO_SQL PGconn *db = sql_connect(url, err);
    return db ? sql_query(db, query, ARGV(hold), err) : NULL;
}

/* Returns the command's exit code, or -1. */
static int run_renewing(const char *url, const char *hold, char **command, struct error *err)
{
    pid_t child, ended;
    int status, interrupts = 0;
    interrupt_catch();        /* first, or a signal could leave the command running unwatched */
    signal(SIGPIPE, SIG_DFL); /* which the command inherits */
    if ((errno = posix_spawnp(&child, command[0], NULL, NULL, command, environ)))
        return fail_errno(err, "run %s", command[0]);
    signal(SIGPIPE, SIG_IGN);
    double renew_at = loop_now() + RENEW_SECONDS;
    for (; !(ended = waitpid(child, &status, WNOHANG)); usleep(LOOK_MICROSECONDS)) {
        if (interrupts < interrupt_count())
            kill(child, interrupts++ ? SIGKILL : SIGTERM);
        if (loop_now() < renew_at)
            continue;
        AUTO_ROWS PGresult *renewed = ask(url, "select paddock.backup_hold($1)", hold, err);
        if (!renewed)
            output_line(stderr, "paddock: the hold was not renewed, and will be tried again: %s",
                        err->detail);
        renew_at = loop_now() + RENEW_SECONDS;
    }
    if (ended < 0)
        return fail_errno(err, "wait for %s", command[0]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static PGresult *begin_hold(const char *url, struct error *err)
{
    AUTO_SQL PGconn *db = connect_checked(url, err);
    return db ? sql_query(db, "select paddock.backup_hold(null)", NULL, err) : NULL;
}

static int run_held(const char *url, char **command, struct error *err)
{
    AUTO_ROWS PGresult *begun = begin_hold(url, err);
    if (!begun)
        return -1;
    const char *hold = PQgetvalue(begun, 0, 0);
    int code = run_renewing(url, hold, command, err);
    struct error why;
    AUTO_ROWS PGresult *ended =
        ask(url, "delete from paddock.backup_holds where id = $1 returning id", hold, &why);
    if (code)
        return code;
    if (!ended)
        return fail(err, why.code, "it is not known whether the hold lasted, so take the backup again: %s",
                    why.detail);
    if (!PQntuples(ended))
        return fail(
            err, "conflict",
            "the hold lapsed before %s ended, so the store's copy may lack something: take the backup again",
            command[0]);
    return 0;
}

static PGresult *compare_store(PGconn *db, struct error *err)
{
    struct evbuffer *listing = must(evbuffer_new());
    PGresult *counts = NULL;
    int got;
    while ((got = evbuffer_read(listing, STDIN_FILENO, -1)) > 0 &&
           evbuffer_get_length(listing) <= LISTING_MAX_MIB * MIB)
        continue;
    if (got < 0)
        fail_errno(err, "read the store's listing");
    else if (got > 0 || evbuffer_add(listing, "", 1))
        fail(err, "invalid_request", "the store's listing is over %d MiB", LISTING_MAX_MIB);
    else
        counts = sql_query(db, "select surplus, missing, one_missing from paddock.restore_store($1)",
                           ARGV((const char *)evbuffer_pullup(listing, -1)), err);
    evbuffer_free(listing);
    return counts;
}

/* On a live installation this would revoke every worker and give up every unsaved change. */
static int require_no_server(PGconn *db, struct error *err)
{
    AUTO_FREE char *login = keys_server_login(db);
    int found =
        sql_exists(db, "select from pg_stat_activity where datname = current_database() and usename = $1",
                   ARGV(login), err);
    return found > 0 ? fail(err, "conflict",
                            "a server is connected to this database. This step is only for one that was just "
                            "restored: if it was, stop the servers and any pooler first")
                     : found;
}

static int finish_restore(const char *url, bool allow_missing, struct error *err)
{
    if (isatty(STDIN_FILENO))
        return fail(err, "invalid_request", "give the listing of the store on standard input; see --help");
    AUTO_SQL PGconn *db = connect_checked(url, err);
    if (!db || require_no_server(db, err) || sql_run(db, begin_restore, NULL, err))
        return -1;
    AUTO_ROWS PGresult *store = compare_store(db, err);
    if (!store)
        return -1;
    const char *surplus = PQgetvalue(store, 0, 0), *missing = PQgetvalue(store, 0, 1);
    if (!PQgetisnull(store, 0, 2) && !allow_missing)
        return fail(err, "conflict",
                    "nothing was changed: the listing lacks objects that the database needs (%s, such as "
                    "%s). Restore "
                    "the store that was copied after this dump, or go on without them with --allow-missing",
                    missing, PQgetvalue(store, 0, 2));
    AUTO_ROWS PGresult *disks = sql_query(
        db, "select coalesce(taken_at, 'its backup'), set_back from paddock.restore_disks()", NULL, err);
    if (!disks || sql_run(db, "commit", NULL, err))
        return -1;
    printf("The installation is as of %s.\n"
           "Disks that had unsaved changes then, and went back to their checkpoints: %s.\n"
           "Objects missing from the store: %s. Later ones, which will be erased: %s.\n"
           "Every worker is revoked. Start the servers, and give each empty worker a key with `paddock "
           "worker rekey` or `add`.\n",
           PQgetvalue(disks, 0, 0), PQgetvalue(disks, 0, 1), missing, surplus);
    return 0;
}

int cli_backup(int argc, char **argv, struct error *err)
{
    const char *url = NULL;
    bool allow_missing = false;
    const struct option_spec specs[] = {
        SQL_URL_OPTION(&url),
        {.name = "allow-missing",
         .help = "for restored: go on although the store lacks objects. What needs one is store_unavailable",
         .flag = &allow_missing},
        {0},
    };
    int rest = options_parse(usage, specs, argc, argv, err);
    if (rest < 0)
        return -1;
    argv[rest] = NULL;
    if (rest > 1 && !strcasecmp(argv[0], "hold"))
        return run_held(url, argv + 1, err);
    if (rest == 1 && !strcasecmp(argv[0], "restored"))
        return finish_restore(url, allow_missing, err);
    return fail(err, "invalid_request", "backup takes `hold -- COMMAND` or `restored`; see --help");
}
