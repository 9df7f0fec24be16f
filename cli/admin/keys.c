#include "cli/admin/keys.h"

#include "cli/admin/login.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/secret.h"

json_t *keys_new(void)
{
    char operator_key[SECRET_KEY_SIZE], worker_key[SECRET_KEY_SIZE], sealing[SECRET_HEX_SIZE],
        password[SECRET_HEX_SIZE];
    secret_new_key(operator_key);
    secret_new_key(worker_key);
    secret_random_hex(sealing);
    secret_random_hex(password);
    return json_pack("{s:s,s:s,s:s,s:s}", KEYS_OPERATOR, operator_key, KEYS_WORKER, worker_key, KEYS_SEALING,
                     sealing, KEYS_SERVER_PASSWORD, password);
}

char *keys_server_login(PGconn *db)
{
    return xprintf("%s_server", PQdb(db));
}

int keys_set_server_password(PGconn *db, const char *password, struct error *err)
{
    AUTO_FREE char *login = keys_server_login(db);
    int exists = login_exists(db, login, err);
    if (exists < 0 || (exists ? login_set_password : login_create)(db, login, password, err))
        return -1;
    return sql_run(db, "select paddock.adopt_server($1)", ARGV(login), err);
}

int keys_install(PGconn *db, const json_t *keys, const char *worker_name, struct error *err)
{
    char operator_hash[SECRET_HEX_SIZE], worker_hash[SECRET_HEX_SIZE];
    secret_hash(json_str(keys, KEYS_OPERATOR), operator_hash);
    secret_hash(json_str(keys, KEYS_WORKER), worker_hash);
    AUTO_FREE char *login = keys_server_login(db);
    if (keys_set_server_password(db, json_str(keys, KEYS_SERVER_PASSWORD), err) ||
        sql_run(db, "select paddock.allow_server($1)", ARGV(login), err) ||
        sql_run(db, "select paddock.add_operator_key($1)", ARGV(operator_hash), err))
        return -1;
    return sql_run(db, "select paddock.add_worker($1, $2)", ARGV(worker_name, worker_hash), err);
}
