#include "cli/admin/routines.h"

#include "cli/admin/roles.h"
#include "paddock/base/embedded.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "paddock/base/schema.h"

#include <string.h>

#define FOLDER "server/sql/"

int routines_are_current(PGconn *db, struct error *err)
{
    return sql_exists(db, "select from paddock.installation where routines = $1", ARGV(schema_routines), err);
}

int routines_clear(PGconn *db, struct error *err)
{
    return roles_run_file(db, FOLDER "install/clear.sql", err);
}

int routines_install(PGconn *db, struct error *err)
{
    AUTO_FREE char *order = xstrdup(embedded_find(FOLDER "order.txt")->data);
    for (char *rest = order, *name; (name = strsep(&rest, "\n"));)
        if (*name && roles_run_file_as_owner(db, PATH(FOLDER "%s", name), err))
            return -1;
    return sql_run(db, "update paddock.installation set routines = $1", ARGV(schema_routines), err);
}
