/* Brings a database to this program's schema: the tables of migrations/, and the routines of server/sql/. */
#pragma once

#include "cli/admin/sql.h"

/* Does all of it or nothing. Safe beside another run. Refuses a schema newer than it knows. */
MUST_CHECK int migrate_apply(PGconn *db, struct error *err);
/* Fails unless the schema is exactly this program's. */
MUST_CHECK int migrate_check(PGconn *db, struct error *err);
