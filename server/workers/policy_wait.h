/* Holds back the answer to a change of secrets or request rules until workers enforce it. */
#pragma once

#include "server/call/call.h"

/* Answers with the result then. It takes the call's context, and `concerned`, which says whose sandboxes to
 * wait for: {tenant_id}, with either `scope_id`, or `secret` and `subject`, or neither for all. */
void policy_wait(struct call *call, const struct result *result, json_t *concerned);
