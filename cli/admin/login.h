/* PostgreSQL logins, for servers and dashboards. */
#pragma once

#include "cli/admin/sql.h"

/* 1, 0 or -1. */
MUST_CHECK int login_exists(PGconn *db, const char *name, struct error *err);
/* Fails if a role of that name exists. Only the password's hash is sent. */
MUST_CHECK int login_create(PGconn *db, const char *name, const char *password, struct error *err);
MUST_CHECK int login_set_password(PGconn *db, const char *name, const char *password, struct error *err);
MUST_CHECK int login_drop(PGconn *db, const char *name, struct error *err);

enum login_kind { LOGIN_SERVER, LOGIN_DASHBOARD };

/* How this login reaches the database that `db` reached by `admin_url`. It keeps every setting but those that
 * say who the administrator is. To be freed. */
char *login_url(PGconn *db, const char *admin_url, enum login_kind kind, const char *name,
                const char *password);
