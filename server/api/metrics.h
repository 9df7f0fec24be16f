/* The /metrics page, in Prometheus's text format: this server's counters and the database's gauges. */
#pragma once

#include "server/call/call.h"

void metrics_serve(struct call *call);
