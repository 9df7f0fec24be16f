/* Keeps the host from running out of memory, since the kernel would kill the largest process, whoever's it
 * is. When little is free, the database is asked to stop parked sandboxes. When almost none is, the worker
 * ends those that sleep, and then a sandbox of the tenant that uses the most. */
#pragma once

#include <jansson.h>

/* `on_short` asks for a sync now. */
void pressure_open(void (*on_short)(void));
void pressure_close(void);

/* `memory` of a sync, as a new object; see docs/protocols.md. */
json_t *pressure_describe(void);
