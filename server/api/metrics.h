/* What the server counts and logs of each request, and /metrics. */
#pragma once

#include "server/call/call.h"

/* With `log_requests`, every request of the API is logged; otherwise only those that fail with 5xx. */
void metrics_open(bool log_requests);
void metrics_close(void);
void metrics_count_request(const struct call *call);
void metrics_serve(struct call *call);
