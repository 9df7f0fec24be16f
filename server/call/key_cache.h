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
