/* What servers want of a scope's sandbox. Requests can overtake each other on their way here, so each is
 * judged by its generation, and by the stops and deletions that came before it. */
#pragma once

#include "worker/sandbox/sandbox.h"

/* The sandbox that is to match this description; it starts once something waits for it. */
struct sandbox *orders_want(struct description *description, struct error *err);
/* The same from the `sandbox` of a request. */
struct sandbox *orders_want_described(json_t *source, struct error *err);
/* For work on the scope's disk alone, which wants no container. */
struct sandbox *orders_borrow(const char *scope_id, struct error *err);

/* Orders from a sync. Each reports its outcome. */
void orders_stop(const char *scope_id, json_int_t generation, bool force);
void orders_delete(const char *scope_id);
/* After one that is malformed, the sandbox reaches nothing until the next. */
MUST_CHECK int orders_set_policy(const json_t *source, struct error *err);

void orders_close(void);
