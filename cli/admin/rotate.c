/* `paddock rotate`: replaces one of the secrets that `paddock init` made. Each kind is safe to run again. */
#include "cli/admin/admin.h"
#include "cli/admin/keys.h"
#include "cli/admin/login.h"
#include "cli/admin/migrate.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/secret.h"
#include "paddock/base/stored_secret.h"
#include "paddock/base/variables.h"

#include <string.h>

#define NEW_SEALING_KEY "PADDOCK_NEW_SEALING_KEY"

static const char usage[] =
    "usage: paddock rotate operator-key | server-password | sealing-key\n\n"
    "  operator-key     prints a new line for operator.env, and revokes every other operator's key\n"
    "  server-password  prints a new line for server.env; the old password opens no more connections\n"
    "  sealing-key      seals all stored variables and secrets with the new key, all or none";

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

static int reseal_env(PGconn *db, const char *table, const PGresult *row, struct error *err)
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

static int reseal_secret(PGconn *db, const char *table, const PGresult *row, struct error *err)
{
    const struct stored_secret secret = {PQgetvalue(row, 0, 0), PQgetvalue(row, 0, 1), PQgetvalue(row, 0, 2)};
    AUTO_FREE char *current = stored_secret_open(&secret, PQgetvalue(row, 0, 3), err);
    if (current)
        return 0;
    if (secret_use_sealing_key(old_key, err))
        return -1;
    AUTO_FREE char *value = stored_secret_open(&secret, PQgetvalue(row, 0, 3), err);
    if (!value || secret_use_sealing_key(new_key, err))
        return fail(err, err->code, "nothing was changed: in %s, for %s, %s", table, secret.name,
                    err->detail);
    AUTO_FREE char *sealed = stored_secret_seal(&secret, value);
    AUTO_FREE char *update = xprintf("update %s set sealed = $1 where current of sealed", table);
    return sql_run(db, update, ARGV(sealed), err) ? -1 : 1;
}

/* Returns 1 if it changed the header, 0 if that has no value or has the new key already, or -1. */
static int reseal_header(const char *tenant_id, json_t *header, struct error *err)
{
    if (!json_get(header, "sealed"))
        return 0;
    AUTO_FREE char *current = stored_secret_open_header(tenant_id, header, err);
    if (current)
        return 0;
    if (secret_use_sealing_key(old_key, err))
        return -1;
    AUTO_FREE char *value = stored_secret_open_header(tenant_id, header, err);
    if (!value || secret_use_sealing_key(new_key, err))
        return -1;
    json_object_set_new(header, "value", json_string(value));
    stored_secret_seal_header(tenant_id, header);
    return 1;
}

static int reseal_headers(PGconn *db, const char *table, const PGresult *row, struct error *err)
{
    const char *tenant_id = PQgetvalue(row, 0, 0), *id = PQgetvalue(row, 0, 1);
    json_auto_t *headers = must(json_loads(PQgetvalue(row, 0, 2), 0, NULL));
    int count = 0;
    for (size_t i = 0; i < json_array_size(headers); i++) {
        int changed = reseal_header(tenant_id, json_array_get(headers, i), err);
        if (changed < 0)
            return fail(err, err->code, "nothing was changed: in %s, for %s, %s", table, id, err->detail);
        count += changed;
    }
    AUTO_FREE char *text = json_print(headers);
    AUTO_FREE char *update = xprintf("update %s set headers = $1 where current of sealed", table);
    return count && sql_run(db, update, ARGV(text), err) ? -1 : count;
}

/* Defaults and templates come first, since a scope that is made meanwhile copies them. */
static const struct sealed_table {
    const char *name, *columns, *condition;
    int (*reseal)(PGconn *db, const char *table, const PGresult *row, struct error *err);
} sealed_tables[] = {
    {"paddock.tenant_defaults", "tenant_id, tenant_id, env", "env <> '{}'", reseal_env},
    {"paddock.templates", "tenant_id, id, env", "env <> '{}'", reseal_env},
    {"paddock.template_services", "tenant_id, template_id, env", "env <> '{}'", reseal_env},
    {"paddock.scopes", "tenant_id, id, env", "env <> '{}'", reseal_env},
    {"paddock.scopes", "tenant_id, id, headers", "headers <> '[]'", reseal_headers},
    {"paddock.services", "tenant_id, scope_id, env", "env <> '{}'", reseal_env},
    {"paddock.secrets", "tenant_id, subject, name, sealed", "true", reseal_secret},
    {"paddock.webhooks", "tenant_id, '', 'webhook:' || id, sealed", "true", reseal_secret},
};

/* Adds the number of values that it changed to `total`. */
static int reseal_table(PGconn *db, const struct sealed_table *table, long *total, struct error *err)
{
    AUTO_FREE char *declare =
        xprintf("declare sealed cursor for select %s from %s where %s for no key update", table->columns,
                table->name, table->condition);
    if (sql_run(db, declare, NULL, err))
        return -1;
    for (;;) {
        AUTO_ROWS PGresult *row = sql_query(db, "fetch sealed", NULL, err);
        if (row && !PQntuples(row))
            return sql_run(db, "close sealed", NULL, err);
        int count = row ? table->reseal(db, table->name, row, err) : -1;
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
    long variables = 0, secrets = 0;
    for (const struct sealed_table *table = sealed_tables; table < sealed_tables + COUNT(sealed_tables);
         table++)
        if (reseal_table(db, table, table->reseal == reseal_env ? &variables : &secrets, err))
            return -1;
    if (sql_run(db, "commit", NULL, err))
        return -1;
    printf("Variables resealed: %ld. Secrets resealed: %ld. Give every server the new key as " KEYS_SEALING
           ".\n",
           variables, secrets);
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
