/* Carries the proxy's reports and asks to a server. A proxy that has been taken over must gain nothing by
 * them but false rows about connections, so each is checked, and their number is bounded. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/network/policy.h"

MUST_CHECK int errands_report(const struct frame *frame, struct error *err);
/* `tenant_id` may be NULL. `on_policy` gets the policy that comes with the answer, or NULL if that is
 * malformed, before the proxy gets the answer. If `on_policy` is NULL, no server is asked. */
MUST_CHECK int errands_ask(const json_t *question, const char *tenant_id,
                           void (*on_policy)(const char *scope_id, struct policy *policy), struct error *err);
/* Frees what was never delivered. Call it after report_close. */
void errands_close(void);
