/* Snapshot jobs, as the loop sees them. Each waits for its turn, and then has its scope's sandbox to itself
 * for as long as it reads or writes the workspace. Whatever else wants the sandbox waits meanwhile. */
#pragma once

#include "paddock/http/link_server.h"

/* Takes a request for /snapshot. */
void snapshot_jobs_serve(struct link_request *request);
bool snapshot_jobs_any(void);
/* Call it before job_close. */
void snapshot_jobs_close(void);
