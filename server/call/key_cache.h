/* A cache of keys that the database accepted recently. It decides only whether a request's body is worth
 * reading, and in which tenant's lane the request waits. The database authenticates the key again before
 * anything is done. */
#pragma once

#include "server/call/call.h"

/* Hashes the request's key into the call. Calls `next` if it is known and of the right kind; else refuses. */
void key_cache_check(struct call *call, const char *key, bool worker, call_step *next);
/* The same for a call that has its key's hash already. */
void key_cache_check_hashed(struct call *call, bool worker, call_step *next);
/* Takes note of the database's refusal of a call. */
void key_cache_learn(const struct call *call, const struct error *err);

/* These serve routes with ROUTE_DURING_OUTAGE. The first records that the database has just accepted the
 * call's key as the operator's. The second says whether it did so shortly before the database went down. */
void key_cache_confirm_operator(const struct call *call);
bool key_cache_knows_operator(const struct call *call);
