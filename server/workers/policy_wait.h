/* Holds back the answer to a change of secrets or request rules until workers enforce it. */
#pragma once

#include "server/call/call.h"

/* Answers with `result` once the workers have confirmed the change. It uses the call's context, and takes
 * `concerned`, which says which sandboxes to wait for. That has `tenant_id`, and may narrow it with
 * `scope_id`, or with `secret` and `subject`. */
void policy_wait(struct call *call, const struct result *result, json_t *concerned);
