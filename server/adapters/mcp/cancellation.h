/* Carries notifications/cancelled to the server that has the request, through the database. */
#pragma once

#include "server/call/call.h"

struct cancellation_watch;

/* Stores that the call's client has cancelled its request `id`, and then calls `next`. A failure is answered
 * here. */
void cancellation_send(struct call *call, json_t *id, call_step *next);
/* Calls `on_cancelled` with `run`, at most once, when `client` has cancelled its request `id`. The watch must
 * be freed along with `run`. It is NULL if the client has no session, and so cannot cancel. */
struct cancellation_watch *cancellation_watch(const struct call *client, json_t *id, struct call *run,
                                              call_step *on_cancelled);
void cancellation_free(struct cancellation_watch *watch);
