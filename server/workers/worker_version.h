/* Turns away a worker that speaks another version of the protocol. */
#pragma once

#include "server/call/call.h"

/* For a call whose key is a worker's. Returns false if the versions match. Otherwise it answers the call, and
 * logs the mismatch if it is news. A sync still counts as the worker's heartbeat, and tells the database to
 * give the worker no work. */
bool worker_version_refuse(struct call *call, bool is_sync);
