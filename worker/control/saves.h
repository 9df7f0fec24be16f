/* Decides when to save each disk that has changes which no checkpoint has. */
#pragma once

#include "paddock/base/error.h"

/* `on_saved` is called when a checkpoint that a client ordered is done, since another may be waiting. */
void saves_open(void (*on_saved)(void));
/* Call it before job_close. */
void saves_close(void);

/* An entry of a sync's `save`; see docs/protocols.md. */
MUST_CHECK int saves_obey(const json_t *order, struct error *err);
/* A sync's `wants_saves`: how many more disks the database may remind the worker to save, and which tenants
 * it should skip. */
json_t *saves_describe_room(void);
/* Ends any save of the disk that has begun. */
void saves_interrupt(const char *id);
