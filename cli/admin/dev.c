/* `paddock dev`: PostgreSQL, a server and a worker in the foreground, with all their state in one folder. */
#include "cli/admin/admin.h"
#include "cli/admin/cluster.h"
#include "cli/admin/env_file.h"
#include "cli/admin/keys.h"
#include "cli/admin/login.h"
#include "cli/admin/migrate.h"
#include "cli/admin/seed.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define SAVED_PASSWORD "POSTGRES_PASSWORD"
#define SAVED_PORT "POSTGRES_PORT"
#define CLEAN_UP_SECONDS 600

static const char usage[] =
    "usage: paddock dev [OPTIONS]\n\n"
    "Runs PostgreSQL, a server and a worker until it is interrupted, with a tenant `dev` and an image\n"
    "`busybox`. When all is ready it writes the URL and keys to DIR/env. It needs root.";

struct dev {
    const char *dir, *listen, *database_url, *runtime, *capacity;
    json_t *pins, *server_flags, *worker_flags;

    json_t *saved; /* DIR/secrets: what stays the same from run to run */
    struct port server_port, worker_port;
    struct cluster cluster;
    struct child server, worker;
    char url[320];
};

static int save(const struct dev *dev, struct error *err)
{
    return env_file_save(PATH("%s/secrets", dev->dir), dev->saved, err);
}

static int load_saved(struct dev *dev, struct error *err)
{
    const char *path = PATH("%s/secrets", dev->dir);
    if (!access(path, F_OK))
        return (dev->saved = env_file_load(path, err)) ? 0 : -1;
    char password[SECRET_HEX_SIZE];
    secret_random_hex(password);
    dev->saved = keys_new();
    json_object_set_new(dev->saved, SAVED_PASSWORD, json_string(password));
    return save(dev, err);
}

/* Returns the URL that the server logs in with, to be freed. */
static char *start_database(struct dev *dev, struct error *err)
{
    const char *password = json_str(dev->saved, SAVED_PASSWORD);
    /* A shell that has read DIR/env names our own cluster. */
    if (!dev->database_url || strstr(dev->database_url, password)) {
        if (cluster_start(&dev->cluster, dev->dir, password, json_str(dev->saved, SAVED_PORT), err))
            return NULL;
        json_object_set_new(dev->saved, SAVED_PORT, json_sprintf("%d", dev->cluster.port.number));
        dev->database_url = dev->cluster.url;
    }
    const char *url = dev->cluster.url ? dev->cluster.socket_url : dev->database_url;
    AUTO_SQL PGconn *db = sql_connect(url, err);
    if (!db || migrate_apply(db, err) || keys_install(db, dev->saved, "dev", err))
        return NULL;
    AUTO_FREE char *login = keys_server_login(db);
    return login_url(db, url, LOGIN_SERVER, login, json_str(dev->saved, KEYS_SERVER_PASSWORD));
}

static void add_flag(json_t *argv, const char *flag, const char *value)
{
    if (value)
        json_array_append_new(argv, json_sprintf("--%s=%s", flag, value));
}

static void add_pins(json_t *argv, const struct dev *dev)
{
    for (size_t i = 0; i < json_array_size(dev->pins); i++)
        add_flag(argv, "pin", json_string_value(json_array_get(dev->pins, i)));
}

static int start_server(struct dev *dev, const char *database_url, struct error *err)
{
    static const char *const store_secrets[] = {"PADDOCK_STORE_ACCESS_KEY", "PADDOCK_STORE_SECRET_KEY",
                                                "PADDOCK_STORE_SESSION_TOKEN"};
    AUTO_FREE char *program = child_sibling("paddock-server");
    dev->server = (struct child){
        .name = "server",
        .argv = json_pack("[s,s,s,s,s]", program, "--listen", dev->server_port.address, "--user", "nobody"),
        .env = json_pack("{s:s,s:s}", "PADDOCK_DATABASE_URL", database_url, KEYS_SEALING,
                         json_str(dev->saved, KEYS_SEALING)),
        .stop_signal = SIGTERM,
    };
    for (size_t i = 0; i < COUNT(store_secrets); i++)
        json_object_set_new(dev->server.env, store_secrets[i], json_string(getenv(store_secrets[i])));
    if (!getenv("PADDOCK_STORE"))
        json_object_set_new(dev->server.env, "PADDOCK_STORE", json_string(PATH("%s/store", dev->dir)));
    if (!getenv("PADDOCK_PREVIEW_DOMAIN"))
        json_object_set_new(dev->server.env, "PADDOCK_PREVIEW_DOMAIN", json_string("localhost"));
    add_pins(dev->server.argv, dev);
    json_array_extend(dev->server.argv, dev->server_flags);
    return child_start(&dev->server, err);
}

static int start_worker(struct dev *dev, struct error *err)
{
    AUTO_FREE char *program = child_sibling("paddock-worker");
    json_t *argv = json_pack("[s]", program);
    add_flag(argv, "state-dir", PATH("%s/worker", dev->dir));
    add_flag(argv, "server", dev->url);
    add_flag(argv, "listen", dev->worker_port.address);
    add_flag(argv, "runtime", dev->runtime);
    add_flag(argv, "capacity", dev->capacity);
    add_pins(argv, dev);
    json_array_extend(argv, dev->worker_flags);
    dev->worker = (struct child){
        .name = "worker",
        .argv = argv,
        .env = json_pack("{s:s}", KEYS_WORKER, json_str(dev->saved, KEYS_WORKER)),
        .stop_signal = SIGTERM,
    };
    return child_start(&dev->worker, err);
}

/* The file goes to whoever ran sudo, before it gets its name, so that their CLI can read it at once. */
static int write_env(const struct dev *dev, struct error *err)
{
    json_auto_t *variables = json_pack(
        "{s:s,s:s,s:s,s:s}", "PADDOCK_URL", dev->url, "PADDOCK_KEY", json_str(dev->saved, "PADDOCK_KEY"),
        KEYS_OPERATOR, json_str(dev->saved, KEYS_OPERATOR), "PADDOCK_DATABASE_URL", dev->database_url);
    const char *draft = PATH("%s/env.new", dev->dir), *sudoer = getenv("SUDO_UID");
    if (env_file_save(draft, variables, err))
        return -1;
    if ((sudoer && lchown(draft, strtoul(sudoer, NULL, 10), -1)) || rename(draft, PATH("%s/env", dev->dir)))
        return fail_errno(err, "write %s/env", dev->dir);
    return 0;
}

static int start(struct dev *dev, struct error *err)
{
    if (port_reserve(&dev->server_port, dev->listen, err) ||
        port_reserve(&dev->worker_port, "127.0.0.1:0", err) || load_saved(dev, err))
        return -1;
    snprintf(dev->url, sizeof dev->url, "http://%s", dev->server_port.address);
    AUTO_CLIENT struct client api = {.url = dev->url, .key = json_str(dev->saved, KEYS_OPERATOR)};
    AUTO_FREE char *database_url = start_database(dev, err);
    if (!database_url || start_server(dev, database_url, err) || seed_await_server(&api, err) ||
        start_worker(dev, err))
        return -1;
    AUTO_FREE char *key = seed_tenant(&api, json_text(dev->saved, "PADDOCK_KEY"), err);
    if (!key)
        return -1;
    json_object_set_new(dev->saved, "PADDOCK_KEY", json_string(key));
    if (save(dev, err) || seed_await_worker(&api, PATH("http://%s", dev->worker_port.address), err) ||
        seed_image(&api, dev->dir, err))
        return -1;
    return write_env(dev, err);
}

/* A worker leaves its sandboxes running when it ends, so that it can be restarted. */
static int stop_sandboxes(const struct dev *dev, struct error *err)
{
    if (!dev->worker.argv)
        return 0;
    struct child sweeper = {.name = "worker", .argv = json_copy(dev->worker.argv), .stop_signal = SIGTERM};
    json_array_append_new(sweeper.argv, json_string("--stop-sandboxes"));
    bool failed = child_start(&sweeper, err) || child_finish(&sweeper, CLEAN_UP_SECONDS, err);
    child_free(&sweeper);
    return failed ? -1 : 0;
}

/* Takes every step even if one fails, and gives the first failure. */
static int stop(struct dev *dev, struct error *err)
{
    struct error later;
    unlink(PATH("%s/env", dev->dir));
    int result = child_stop(&dev->worker, err);
    result |= stop_sandboxes(dev, result ? &later : err);
    result |= child_stop(&dev->server, result ? &later : err);
    result |= child_stop(&dev->cluster.postgres, result ? &later : err);
    child_free(&dev->worker);
    child_free(&dev->server);
    cluster_free(&dev->cluster);
    json_decref(dev->saved);
    return result;
}

static void print_welcome(const struct dev *dev)
{
    const char *cli = program_invocation_name;
    printf("Paddock is ready at %s. Its keys are in %s/env, beside its logs.\n\nIn another terminal, try:\n",
           dev->url, dev->dir);
    if (strcmp(dev->dir, DEV_DEFAULT_DIR) != 0)
        printf("  export $(cat '%s/env')\n", dev->dir);
    printf("  %s run -- echo hello from a sandbox\n  %s shell\n  %s scope list\n\n"
           "Open %s/ for the console, and sign in with PADDOCK_KEY. Ctrl-C stops everything.\n",
           cli, cli, cli, dev->url);
    fflush(stdout);
}

static int run(struct dev *dev, struct error *err)
{
    AUTO_CLOSE int lock = open(dev->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return fail_errno(err, "open %s", dev->dir);
    if (flock(lock, LOCK_EX | LOCK_NB))
        return fail(err, "conflict", "another paddock dev is using %s: stop it, or choose another --dir",
                    dev->dir);
    unlink(PATH("%s/env", dev->dir));
    process_extend_path();
    child_supervise(dev->dir);

    if (start(dev, err) && !child_interrupted()) {
        stop(dev, &(struct error){0});
        return -1;
    }
    if (!child_interrupted())
        print_welcome(dev);
    child_keep_running();
    return stop(dev, err);
}

static int run_in_folder(struct dev dev, struct error *err)
{
    if (geteuid())
        return fail(err, "forbidden",
                    "paddock dev needs root, for the sandboxes' mounts, disks and cgroups: run it with sudo");
    if (file_make_folder(dev.dir, 0755, err))
        return -1;
    AUTO_FREE char *absolute = realpath(dev.dir, NULL);
    if (!absolute)
        return fail_errno(err, "open %s", dev.dir);
    json_auto_t *as_text = json_string(absolute);
    if (!as_text)
        return fail(err, "invalid_request", "the path of --dir is not UTF-8");
    dev.dir = absolute;
    return run(&dev, err);
}

int cli_dev(int argc, char **argv, struct error *err)
{
    struct dev dev = {.dir = DEV_DEFAULT_DIR, .listen = "127.0.0.1:7420"};
    const struct option_spec specs[] = {
        {"dir", NULL, "DIR", "where the stack keeps its data", .text = &dev.dir},
        {"listen", NULL, "ADDRESS:PORT", "where the API listens; port 0 takes a free one",
         .text = &dev.listen},
        {"pin", NULL, "NAME=ADDRESS:PORT",
         "lead a name to an internal address, for sandboxes and webhooks; repeatable", .list = &dev.pins},
        {"runtime", NULL, "PROGRAM", "the OCI runtime: runc, crun or runsc", .text = &dev.runtime},
        {"capacity", NULL, "COUNT", "how many sandboxes may run at once", .text = &dev.capacity},
        {"server-flag", NULL, "--FLAG=VALUE", "pass this to paddock-server; repeatable",
         .list = &dev.server_flags},
        {"worker-flag", NULL, "--FLAG=VALUE", "pass this to paddock-worker; repeatable",
         .list = &dev.worker_flags},
        {.variable = "PADDOCK_DATABASE_URL",
         .text = &dev.database_url,
         .help = "use this database, as its administrator, in place of a private cluster"},
        {0},
    };
    int rest = options_parse(usage, specs, argc, argv, err);
    if (rest > 0)
        fail(err, "invalid_request", "dev takes no arguments; see --help");
    int result = rest ? -1 : run_in_folder(dev, err);
    json_decref(dev.pins);
    json_decref(dev.server_flags);
    json_decref(dev.worker_flags);
    return result;
}
