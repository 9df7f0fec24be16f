/* A sandbox's tokens. Each lets its holder act as one key, on that scope alone, and as whoever was the
 * scope's primary owner when the token was made. */
#pragma once

#include "server/adapters/e2b/adapter.h"

enum e2b_token_kind {
    E2B_ACCESS_TOKEN, /* for commands and files; URLs are signed with it */
    E2B_TRAFFIC_TOKEN /* for ports and the interpreter's contexts */
};

/* {key_hash, scope, paddock_owner, paddock_thread}, or NULL if it is no such token. Takes NULL. */
json_t *e2b_token_open(enum e2b_token_kind kind, const char *token);
/* An access token, to be freed, from the form in which the database has it; or NULL. */
char *e2b_token_unstore(const char *stored);

/* Checks what a call to create a sandbox says of its ports, and gives that as `ports` for e2b_grant. */
json_t *e2b_port_settings(const json_t *body, struct error *err);
/* Gives `next` the sandbox's record with its tokens. A failure is answered here, and `next` is not called.
 * `ports` (taken) is NULL unless the call made the sandbox; {"like": SCOPE_ID} copies another's. */
void e2b_grant(struct call *call, json_t *scope, json_t *ports, e2b_step *next);
