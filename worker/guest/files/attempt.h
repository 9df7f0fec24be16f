/* Carries out a file operation that has an Idempotency-Key at most once. All helpers share one table of
 * receipts, each with its operation's result; docs/protocols.md has the server's part.
 *
 * An operation calls attempt_begin, receives its bytes, and calls attempt_claim before it changes anything.
 * Without a key, these only ask for the bytes. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* In the guest, before it forks any helper. Returns the descriptor that helpers must keep open. */
MUST_CHECK int attempt_open(struct error *err);

/* Takes the request's key, if it has one. */
MUST_CHECK int attempt_enter(const json_t *request, struct error *err);
/* wire_begin, which also tells the server which guest this is. */
void attempt_begin(void);
/* Waits for any other attempt at the same call. Fails if one has been carried out, or may have been. */
MUST_CHECK int attempt_claim(struct error *err);
/* Both of those, for an operation that takes no bytes. */
MUST_CHECK int attempt_claim_bare(struct error *err);
/* From here on, a failure does not mean that nothing happened. */
void attempt_note_change(void);
/* Takes the operation's result, or NULL with its error. Gives those of the call, which may be an earlier
 * attempt's. */
json_t *attempt_leave(json_t *result, struct error *err);
