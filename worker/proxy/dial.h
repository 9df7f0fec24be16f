/* From an allowed name to a connected socket: resolves once, checks every answer, and connects only to those.
 */
#pragma once

#include "paddock/net/address_guard.h"

struct dial_result {
    int fd;                          /* the callee's to close; or -1, with a reason */
    const char *reason;              /* a static code */
    char address[ADDRESS_TEXT_SIZE]; /* the one reached, last tried or refused; may be empty */
};

/* A pin, if not NULL, replaces the lookup and the check. `done` is called once, on a later turn of the loop,
 * and the dial is then gone. */
struct dial *dial_start(const char *scope_id, const char *host, int port, const struct endpoint *pin,
                        void (*done)(void *arg, const struct dial_result *result), void *arg);
/* Takes NULL. */
void dial_cancel(struct dial *dial);
