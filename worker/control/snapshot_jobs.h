/* Snapshot jobs, as the loop sees them. Each waits for its turn, and then has its scope's sandbox to itself:
 * whatever else wants the sandbox waits for the job. */
#pragma once

#include "paddock/http/server.h"

/* Takes a request for /snapshot. */
void snapshot_jobs_serve(struct http_request *request);
/* Call it after job_close and http_server_close. */
void snapshot_jobs_close(void);
