/* The three database roles of an installation. The SQL files call them paddock_owner, paddock_tenant and
 * paddock_reporting, and this module puts in their real names. All of it works within one transaction. */
#pragma once

#include "cli/admin/sql.h"

/* Learns the names that are in use, so it comes first. Returns 1 if the roles are this database's alone, 0 if
 * it has none or may share them with another, or -1. */
MUST_CHECK int roles_find(PGconn *db, struct error *err);
/* Makes new roles, and gives them all that the former ones had in this database. */
MUST_CHECK int roles_replace(PGconn *db, struct error *err);
/* Runs a file that is built into this program, and undoes any change of role that it made. */
MUST_CHECK int roles_run_file(PGconn *db, const char *path, struct error *err);
/* The same, starting as paddock_owner. */
MUST_CHECK int roles_run_file_as_owner(PGconn *db, const char *path, struct error *err);
