/* Applies the migrations that are built into this program. */
#pragma once

#include "cli/admin/sql.h"

/* Returns how many it applied, or -1. Safe beside another run. Refuses a schema newer than it knows. */
MUST_CHECK int migrate_apply(PGconn *db, struct error *err);
/* Fails unless the schema is exactly this program's. */
MUST_CHECK int migrate_check(PGconn *db, struct error *err);
