/* One attempt at a call that has an Idempotency-Key and acts inside a sandbox, where no transaction reaches.
 * The database counts the attempts that may have acted, and keeps the first answer. The guest keeps a
 * receipt, for when that answer never got so far. docs/protocols.md has the whole exchange.
 *
 * For a call with no key, once_reply and once_fail simply answer. */
#pragma once

#include "server/call/call_query.h"

#include <openssl/evp.h>

/* Zeroed at first. It lives in the call's context. */
struct once {
    json_t *order; /* for the guest; NULL if the call has no key */
    bool in_doubt; /* the handler sets it while the guest may have acted */

    bool counted;        /* the database counts it as an attempt that may have acted */
    EVP_MD_CTX *content; /* of a streamed body */
};

/* After the call's first query, unless that was replayed. */
void once_begin(struct once *once, const struct call *call, const struct result *result);
/* Whether an earlier attempt may have acted. */
bool once_is_repeat(const struct once *once);

/* A streamed body is not part of the request's hash, so it is hashed as it passes. */
void once_add_content(struct once *once, const void *data, size_t size);
/* Answers with `earlier`, which is {status, body, content_hash}. If this call streamed a different body, it
 * is refused instead. */
void once_replay(struct once *once, struct call *call, const json_t *earlier);

/* Records which guest is about to act; `guest` is NULL if it keeps no receipt. The result is replayed, or has
 * the guest's `stamp`. A refusal is answered here, and `next` then gets NULL. */
void once_commit(struct once *once, struct call *call, const char *guest, call_query_step *next);
/* Records the answer, and then gives it. `body` is borrowed. */
void once_reply(struct once *once, struct call *call, int status, json_t *body);
/* Fails the call. Unless the guest may have acted, the database is first told that this attempt changed
 * nothing. */
void once_fail(struct once *once, struct call *call, const struct error *err);
void once_clear(struct once *once, const struct call *call);
