/* Signed URLs for /files. A client makes one by itself, from a sandbox's access token. */
#pragma once

#include "server/call/call.h"

bool e2b_is_signed(const struct call *call);
/* Finds the token that the URL was signed with, among those of `scope`, or of all sandboxes if that is NULL.
 * `on_found` borrows its claims. A refusal is answered here. */
void e2b_check_signature(struct call *call, const char *scope, call_step *next,
                         void (*on_found)(struct call *call, json_t *claims, call_step *next));
