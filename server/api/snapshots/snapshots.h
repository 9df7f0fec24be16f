/* The routes of snapshots, checkpoints, templates, changes, merge and restore. */
#pragma once

#include "server/call/call.h"

/* Has workers carry out the job that the route's SQL function begins. */
void snapshots_run(struct call *call);
void snapshots_checkpoint(struct call *call);
void snapshots_template(struct call *call);
void snapshots_changes(struct call *call);
void snapshots_entries(struct call *call);
