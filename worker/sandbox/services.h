/* Starts a sandbox's services. The database says which are due and records each run; the worker asks for the
 * runs, and they are then commands like any other. */
#pragma once

#include "worker/sandbox/sandbox.h"

/* For a ready sandbox, before it serves those who wait. A new container starts its services here, and for a
 * few seconds this gives true while their ports do not answer, so that the first call finds them there. */
bool services_hold(struct sandbox *sandbox);
/* Some service is due. A sandbox that is not ready, or sleeps, asks when it next serves a call. */
void services_note_due(struct sandbox *sandbox);
/* The container has ended. */
void services_forget(struct sandbox *sandbox);
