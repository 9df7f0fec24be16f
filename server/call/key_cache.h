/* Keys that were good a moment ago. This only decides whether a request's body is worth reading, and in whose
 * lane it waits: the database authenticates it again before anything is done. */
#pragma once

#include "server/call/call.h"

/* Hashes the request's key into the call. Calls `next` if it is known and of the right kind; else refuses. */
void key_cache_check(struct call *call, const char *key, bool worker, call_step *next);
/* The same for a call that has its key's hash already. */
void key_cache_check_hashed(struct call *call, bool worker, call_step *next);
/* Takes note of the database's refusal of a call. */
void key_cache_learn(const struct call *call, const struct error *err);

/* For a route with ROUTE_DURING_OUTAGE: the database has just taken the call's key as the operator's; and
 * whether it did so shortly before it was last heard from. */
void key_cache_confirm_operator(const struct call *call);
bool key_cache_knows_operator(const struct call *call);
