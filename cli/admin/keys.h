/* The secrets that an installation starts with. They are members of a JSON object, named as in the
 * environment. */
#pragma once

#include "cli/admin/sql.h"

#define KEYS_OPERATOR "PADDOCK_OPERATOR_KEY"
#define KEYS_SEALING "PADDOCK_SEALING_KEY"
#define KEYS_WORKER "PADDOCK_WORKER_KEY"
#define KEYS_SERVER_PASSWORD "SERVER_PASSWORD"

json_t *keys_new(void);
/* The name of the servers' database login. To be freed. */
char *keys_server_login(PGconn *db);
/* Also makes that login, and lets it in, if the database was restored under another name. */
MUST_CHECK int keys_set_server_password(PGconn *db, const char *password, struct error *err);
/* Makes the database accept the keys and the servers' login. It can be repeated. */
MUST_CHECK int keys_install(PGconn *db, const json_t *keys, const char *worker_name, struct error *err);
