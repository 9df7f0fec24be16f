/* The guest's clock. It stands still while the worker has the sandbox frozen. */
#pragma once

/* Seconds, from an arbitrary start. */
double uptime_now(void);
