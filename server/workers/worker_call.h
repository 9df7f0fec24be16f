/* Calling workers. */
#pragma once

#include "paddock/http/link_client.h"
#include "server/call/call.h"
#include "server/workers/worker_address.h"

/* How long to keep trying a worker that may be restarting. It must be less than the ten seconds after which a
 * worker reports as lost a command that it never got. */
#define WORKER_PATIENCE_SECONDS 6
#define WORKER_RETRY_SECONDS 0.1

/* The failure of a call to a worker that has no URL. */
extern const struct error worker_revoked;

/* `reply->error.code` is "worker_unavailable" if it was not reached. `reply->sent` is then false only if it
 * certainly did nothing. */
typedef void worker_step(struct call *call, const struct http_reply *reply);

/* Takes `head`, and copies the data. The worker has two minutes to answer, plus any `seconds` in `head`. */
void worker_call(struct call *call, const struct worker_address *worker, const char *route, json_t *head,
                 const void *data, size_t size, worker_step *next);

/* Rewrites a link's failure as an error for the API's client. */
void worker_explain(struct http_reply *reply);

/* The caller frees it. */
struct link_peer *worker_peer(const struct worker_address *worker);
/* The bearer token with which servers call the worker that has this key. */
void worker_token(const char *key_id, char token[SECRET_HEX_SIZE]);
