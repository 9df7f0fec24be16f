/* `paddock init`: a real installation's schema, keys and settings files. */
#include "cli/admin/admin.h"
#include "cli/admin/env_file.h"
#include "cli/admin/keys.h"
#include "cli/admin/login.h"
#include "cli/admin/migrate.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <unistd.h>

static const char usage[] =
    "usage: paddock init [OPTIONS]\n\n"
    "Migrates the database, makes the installation's keys, and writes server.env, worker.env and\n"
    "operator.env. It overwrites nothing.";

static const char *const files[] = {"server.env", "worker.env", "operator.env"};

struct init {
    const char *database_url, *dir, *server_url, *worker_name;
};

static int check_folder(const char *dir, struct error *err)
{
    for (size_t i = 0; i < COUNT(files); i++)
        if (!access(PATH("%s/%s", dir, files[i]), F_OK))
            return fail(err, "conflict",
                        "%s/%s exists, and its keys would be lost. To upgrade, run paddock migrate", dir,
                        files[i]);
    return file_make_folder(dir, 0755, err);
}

/* A second sealing key could not open what the first has sealed. */
static int check_database(PGconn *db, const char *login, struct error *err)
{
    int exists = login_exists(db, login, err);
    if (exists > 0)
        return fail(
            err, "conflict",
            "the role %s exists, so this database has been set up already: use the files that paddock init "
            "wrote then. If the role is left from a database that is gone, drop it",
            login);
    return exists;
}

static int write_files(const struct init *init, const json_t *keys, const char *server_database_url,
                       struct error *err)
{
    json_auto_t *contents =
        json_pack("[{s:s,s:s},{s:s,s:s},{s:s,s:s}]", "PADDOCK_DATABASE_URL", server_database_url,
                  KEYS_SEALING, json_str(keys, KEYS_SEALING), "PADDOCK_SERVER", init->server_url, KEYS_WORKER,
                  json_str(keys, KEYS_WORKER), "PADDOCK_URL", init->server_url, KEYS_OPERATOR,
                  json_str(keys, KEYS_OPERATOR));
    if (!contents)
        return fail(err, "invalid_request", "--server is not UTF-8");
    for (size_t i = 0; i < COUNT(files); i++)
        if (env_file_save(PATH("%s/%s", init->dir, files[i]), json_array_get(contents, i), err))
            return -1;
    return 0;
}

/* The files are written before the commit: otherwise a crash could leave the database with keys that were
 * saved nowhere. */
static int set_up(const struct init *init, PGconn *db, struct error *err)
{
    json_auto_t *keys = keys_new();
    AUTO_FREE char *login = keys_server_login(db);
    AUTO_FREE char *url =
        login_url(db, init->database_url, LOGIN_SERVER, login, json_str(keys, KEYS_SERVER_PASSWORD));
    if (sql_run(db, "begin", NULL, err) || check_database(db, login, err) ||
        keys_install(db, keys, init->worker_name, err))
        return -1;
    if (!write_files(init, keys, url, err))
        return sql_run(db, "commit", NULL, err);
    for (size_t i = 0; i < COUNT(files); i++)
        unlink(PATH("%s/%s", init->dir, files[i]));
    return -1;
}

int cli_init(int argc, char **argv, struct error *err)
{
    struct init init = {
        .dir = "/etc/paddock", .server_url = "http://127.0.0.1:7420", .worker_name = "worker-1"};
    const struct option_spec specs[] = {
        SQL_URL_OPTION(&init.database_url),
        {"dir", NULL, "DIR", "where the files go", .text = &init.dir},
        {"server", NULL, "URL", "where the worker and the operator will reach a server",
         .text = &init.server_url},
        {"worker-name", NULL, "NAME", "the first worker's name", .text = &init.worker_name},
        {0},
    };
    int rest = options_parse(usage, specs, argc, argv, err);
    if (rest)
        return rest < 0 ? -1 : fail(err, "invalid_request", "init takes no arguments; see --help");
    AUTO_SQL PGconn *db = sql_connect(init.database_url, err);
    if (!db || check_folder(init.dir, err) || migrate_apply(db, err) || set_up(&init, db, err))
        return -1;
    printf("Wrote, in %s:\n"
           "  server.env    the environment of each paddock-server. Back it up: nothing else holds the "
           "sealing key\n"
           "  worker.env    the environment of the first paddock-worker\n"
           "  operator.env  the operator's key, for `paddock tenant` and `paddock image`\n",
           init.dir);
    return 0;
}
