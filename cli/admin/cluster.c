/* PostgreSQL runs unprivileged, while DIR may lie under a folder that only root can enter, or be too deep for
 * a socket's name. So it reaches its files through a descriptor (CHILD_FOLDER), and its socket is an abstract
 * one. */
#include "cli/admin/cluster.h"

#include "cli/admin/sql.h"
#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <glob.h>
#include <libgen.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define USER "postgres"
#define START_SECONDS 300 /* it may have a crash to recover from */

char *cluster_find_programs(struct error *err)
{
    glob_t found = {0};
    glob("/usr/lib/postgresql/*/bin/initdb", 0, NULL, &found);
    glob("/usr/pgsql-*/bin/initdb", GLOB_APPEND, NULL, &found);
    glob("/usr/bin/initdb", GLOB_APPEND, NULL, &found);
    char *newest = NULL;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!newest || strverscmp(found.gl_pathv[i], newest) > 0)
            newest = found.gl_pathv[i];
    char *folder = newest && getpwnam(USER) ? xstrdup(dirname(newest)) : NULL;
    globfree(&found);
    if (!folder)
        fail(
            err, "internal",
            "no PostgreSQL server is installed: install the package postgresql, or set PADDOCK_DATABASE_URL");
    return folder;
}

/* Data is of one major version, which need not be the newest installed. */
static char *find_programs_for(const char *folder, struct error *err)
{
    AUTO_FREE char *version = file_load(PATH("%s/data/PG_VERSION", folder), err);
    const char *own = version ? PATH("/usr/lib/postgresql/%s/bin", options_trim(version)) : "";
    return access(own, X_OK) ? cluster_find_programs(err) : xstrdup(own);
}

static int give_to_postgres(const char *path, struct error *err)
{
    const struct passwd *account = getpwnam(USER);
    return !account || lchown(path, account->pw_uid, account->pw_gid)
               ? fail_errno(err, "give %s to the user " USER, path)
               : 0;
}

/* It is made under another name, so that `data` is never half a cluster. */
static int create(const char *folder, const char *programs, const char *password, struct error *err)
{
    const char *draft = PATH("%s/draft", folder), *password_file = PATH("%s/password", folder);
    if (file_make_folder(folder, 0700, err) || give_to_postgres(folder, err) ||
        process_remove_tree(draft, err) || file_save(password_file, password, 0600, err) ||
        give_to_postgres(password_file, err))
        return -1;
    struct child initdb = {.name = "initdb", .user = USER, .folder = folder, .stop_signal = SIGTERM};
    initdb.argv = json_pack("[s,s,s,s,s,s,s]", PATH("%s/initdb", programs), "--pgdata=" CHILD_FOLDER "/draft",
                            "--pwfile=" CHILD_FOLDER "/password", "--username=" USER, "--auth=scram-sha-256",
                            "--encoding=UTF8", "--locale=C.UTF-8");
    bool failed = child_start(&initdb, err) || child_finish(&initdb, START_SECONDS, err);
    child_free(&initdb);
    unlink(password_file);
    if (failed)
        return -1;
    return rename(draft, PATH("%s/data", folder)) ? fail_errno(err, "rename %s", draft)
                                                  : file_sync(folder, err);
}

static int await_database(const char *server_url, struct error *err)
{
    const char *url = PATH("%s/postgres", server_url);
    fail(err, "database_unavailable", "PostgreSQL does not answer");
    for (double deadline = loop_now() + START_SECONDS; PQping(url) != PQPING_OK;)
        if (child_pause(deadline, err))
            return -1;
    AUTO_SQL PGconn *db = sql_connect(url, err);
    int exists = db ? sql_exists(db, "select from pg_database where datname = 'paddock'", NULL, err) : -1;
    if (!exists)
        return sql_run(db, "create database paddock", NULL, err);
    return exists < 0 ? -1 : 0;
}

int cluster_start(struct cluster *cluster, const char *dir, const char *password, const char *port,
                  struct error *err)
{
    cluster->folder = xprintf("%s/postgres", dir);
    AUTO_FREE char *programs = find_programs_for(cluster->folder, err);
    if (!programs ||
        (access(PATH("%s/data", cluster->folder), F_OK) && create(cluster->folder, programs, password, err)))
        return -1;
    if (port_reserve(&cluster->port, PATH("127.0.0.1:%s", port), err) &&
        port_reserve(&cluster->port, "127.0.0.1:0", err))
        return -1;

    char socket_id[ID_SIZE];
    id_random(socket_id);
    int number = cluster->port.number;
    AUTO_FREE char *server_url =
        xprintf("postgresql://" USER ":%s@%%40paddock-%s:%d", password, socket_id, number);
    cluster->socket_url = xprintf("%s/paddock", server_url);
    cluster->url = xprintf("postgresql://" USER ":%s@127.0.0.1:%d/paddock", password, number);
    /* SIGINT is PostgreSQL's fast shutdown, which does not wait for clients. */
    cluster->postgres =
        (struct child){.name = "postgres", .user = USER, .folder = cluster->folder, .stop_signal = SIGINT};
    cluster->postgres.argv =
        json_pack("[s,s,s,s,s]", PATH("%s/postgres", programs), "-D" CHILD_FOLDER "/data",
                  "--listen_addresses=127.0.0.1", PATH("--port=%d", number),
                  PATH("--unix_socket_directories=@paddock-%s", socket_id));
    return child_start(&cluster->postgres, err) ? -1 : await_database(server_url, err);
}

void cluster_free(struct cluster *cluster)
{
    child_free(&cluster->postgres);
    free(cluster->folder);
    free(cluster->url);
    free(cluster->socket_url);
}
