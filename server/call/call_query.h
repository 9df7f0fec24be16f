/* How a call queries the database. Every query goes through api.call. */
#pragma once

#include "server/call/call.h"

/* `result` is NULL if the database refused, and the call has then been failed. */
typedef void call_query_done(void *arg, const struct result *result);

/* Authenticates, authorizes, runs the route's SQL function and audits, in one transaction. A refusal is
 * answered here, and `next` is not called. */
void call_query(struct call *call, call_query_step *next);
/* The same with this body (borrowed) in place of the call's. `stamp` is that of a cached description of the
 * sandbox, or NULL. `done` is always called. */
void call_query_with(struct call *call, json_t *body, const char *stamp, call_query_done *done, void *arg);
/* As call_query, for another operation, which only reads, with these parameters. Takes `params`. */
void call_query_as(struct call *call, const char *operation, json_t *params, call_query_step *next);
/* For a check before costly work. It authorizes the call as call_query would, and then runs `function` in
 * place of the route's, without the body. Only a refusal is audited. The next query still counts as the
 * call's first. */
void call_query_ahead(struct call *call, const char *function, call_query_step *next);
/* Only counts the request against its tenant's rate and authorizes it, before its body has been read. The
 * call's first query is still to come. `params` is borrowed, and has been validated. */
void call_query_permit(struct call *call, json_t *params, call_query_done *done, void *arg);
/* Only authorizes the call afresh. With `may_go_unanswered`, nothing happens if the database is down or slow.
 */
void call_query_recheck(struct call *call, bool may_go_unanswered, call_query_step *next);
/* Authorizes the call as its route says, and runs this function of schema `op` with these parameters, which
 * are borrowed. It is not audited. `done` is always called. */
void call_query_function(struct call *call, const char *function, json_t *params, call_query_done *done,
                         void *arg);
