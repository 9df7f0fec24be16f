/* `paddock rotate`: replaces one of the secrets that `paddock init` made. Each kind is safe to run again. */
#include "cli/admin/admin.h"
#include "cli/admin/keys.h"
#include "cli/admin/login.h"
#include "cli/admin/migrate.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/secret.h"
#include "paddock/base/variables.h"

#include <string.h>

#define NEW_SEALING_KEY "PADDOCK_NEW_SEALING_KEY"

static const char usage[] =
    "usage: paddock rotate operator-key | server-password | sealing-key\n\n"
    "  operator-key     prints a new line for operator.env, and revokes every other operator's key\n"
    "  server-password  prints a new line for server.env; the old password opens no more connections\n"
    "  sealing-key      seals all stored variables with the new key, all or none";

static const char *database_url, *old_key, *new_key;

static int rotate_operator_key(PGconn *db, struct error *err)
{
    char key[SECRET_KEY_SIZE], hash[SECRET_HEX_SIZE];
    secret_new_key(key);
    secret_hash(key, hash);
    if (sql_run(db, "delete from paddock.operator_keys", NULL, err) ||
        sql_run(db, "select paddock.add_operator_key($1)", ARGV(hash), err) ||
        sql_run(db, "commit", NULL, err))
        return -1;
    printf(KEYS_OPERATOR "=%s\n", key);
    return 0;
}

static int rotate_server_password(PGconn *db, struct error *err)
{
    char password[SECRET_HEX_SIZE];
    secret_random_hex(password);
    AUTO_FREE char *login = keys_server_login(db),
                   *url = login_url(db, database_url, LOGIN_SERVER, login, password);
    if (keys_set_server_password(db, password, err) || sql_run(db, "commit", NULL, err))
        return -1;
    printf("PADDOCK_DATABASE_URL=%s\n", url);
    return 0;
}

/* Returns how many variables it changed, or -1. Those that have the new key already are left. */
static int reseal_variables(const char *tenant_id, json_t *env, struct error *err)
{
    json_auto_t *stale = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        json_auto_t *one = json_pack("{s:O}", name, value);
        if (variables_open(tenant_id, one, err))
            json_object_set(stale, name, value);
    }
    if (secret_use_sealing_key(old_key, err) || variables_open(tenant_id, stale, err) ||
        secret_use_sealing_key(new_key, err))
        return -1;
    variables_seal(tenant_id, stale);
    json_object_update(env, stale);
    return (int)json_object_size(stale);
}

static int reseal_row(PGconn *db, const char *table, const PGresult *row, struct error *err)
{
    const char *tenant_id = PQgetvalue(row, 0, 0), *id = PQgetvalue(row, 0, 1);
    json_auto_t *env = must(json_loads(PQgetvalue(row, 0, 2), 0, NULL));
    int count = reseal_variables(tenant_id, env, err);
    if (count < 0)
        return fail(err, err->code, "nothing was changed: in %s, for %s, %s", table, id, err->detail);
    AUTO_FREE char *text = json_print(env);
    AUTO_FREE char *update = xprintf("update %s set env = $1 where current of sealed", table);
    return count && sql_run(db, update, ARGV(text), err) ? -1 : count;
}

/* Adds the number of variables that it changed to `total`. */
static int reseal_table(PGconn *db, const char *table, const char *id_column, long *total, struct error *err)
{
    AUTO_FREE char *declare = xprintf(
        "declare sealed cursor for select tenant_id, %s, env from %s where env <> '{}' for no key update",
        id_column, table);
    if (sql_run(db, declare, NULL, err))
        return -1;
    for (;;) {
        AUTO_ROWS PGresult *row = sql_query(db, "fetch sealed", NULL, err);
        if (row && !PQntuples(row))
            return sql_run(db, "close sealed", NULL, err);
        int count = row ? reseal_row(db, table, row, err) : -1;
        if (count < 0)
            return -1;
        *total += count;
    }
}

static int rotate_sealing_key(PGconn *db, struct error *err)
{
    if (secret_use_sealing_key(old_key, err))
        return -1;
    if (secret_use_sealing_key(new_key, err) || !strcasecmp(old_key, new_key))
        return fail(err, "invalid_request",
                    "set " NEW_SEALING_KEY " to 64 new hex digits, as from `openssl rand -hex 32`");
    long total = 0;
    /* Defaults and templates first, since a scope that is made meanwhile copies them. */
    if (reseal_table(db, "paddock.tenant_defaults", "tenant_id", &total, err) ||
        reseal_table(db, "paddock.templates", "id", &total, err) ||
        reseal_table(db, "paddock.template_services", "template_id", &total, err) ||
        reseal_table(db, "paddock.scopes", "id", &total, err) ||
        reseal_table(db, "paddock.services", "scope_id", &total, err) || sql_run(db, "commit", NULL, err))
        return -1;
    printf("Variables resealed: %ld. Give every server the new key as " KEYS_SEALING ".\n", total);
    return 0;
}

/* Each runs in a transaction, which it commits before it prints. */
static const struct {
    const char *name;
    int (*rotate)(PGconn *db, struct error *err);
} kinds[] = {
    {"operator-key", rotate_operator_key},
    {"server-password", rotate_server_password},
    {"sealing-key", rotate_sealing_key},
};

int cli_rotate(int argc, char **argv, struct error *err)
{
    const struct option_spec specs[] = {
        SQL_URL_OPTION(&database_url),
        {.variable = KEYS_SEALING, .text = &old_key, .help = "for sealing-key: the key in use"},
        {.variable = NEW_SEALING_KEY,
         .text = &new_key,
         .help = "for sealing-key: the next one, 64 hex digits"},
        {0},
    };
    int rest = options_parse(usage, specs, argc, argv, err);
    if (rest < 0)
        return -1;
    for (size_t i = 0; rest == 1 && i < COUNT(kinds); i++) {
        if (strcasecmp(argv[0], kinds[i].name) != 0)
            continue;
        AUTO_SQL PGconn *db = sql_connect(database_url, err);
        return !db || migrate_check(db, err) || sql_run(db, "begin", NULL, err) ? -1
                                                                                : kinds[i].rotate(db, err);
    }
    return fail(err, "invalid_request",
                "rotate takes operator-key, server-password or sealing-key; see --help");
}
