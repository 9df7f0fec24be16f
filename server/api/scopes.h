/* The routes of scopes and leases that need more than their SQL function. */
#pragma once

#include "server/call/call.h"

void scopes_write(struct call *call);
/* Changes a tenant's settings, among which are the variables of its new scopes. */
void scopes_write_defaults(struct call *call);
void scopes_list(struct call *call);
void scopes_get(struct call *call);
void scopes_stop(struct call *call);
void scopes_lease(struct call *call);
