/* A scope's services; see server/sql/services.sql. */
#pragma once

#include "server/call/call_query.h"

void services_put(struct call *call);
void services_get(struct call *call);
void services_delete(struct call *call);
/* Gives a worker the runs that it asked for, with their variables unsealed. */
void services_answer_worker(struct call *call, const struct result *result);
