/* Installs the routines and views of server/sql/, which are built into this program. */
#pragma once

#include "cli/admin/sql.h"

/* 1 if the database has this program's routines, 0 if it has others, or -1. Its tables must be up to date. */
MUST_CHECK int routines_are_current(PGconn *db, struct error *err);
/* These two belong in one transaction. Migrations go between them. */
MUST_CHECK int routines_clear(PGconn *db, struct error *err);
MUST_CHECK int routines_install(PGconn *db, struct error *err);
