/* Calling workers. */
#pragma once

#include "paddock/http/client.h"
#include "server/call/call.h"

/* How long a worker that is restarting is waited for. It is less than the age at which a worker calls a
 * command lost. */
#define WORKER_PATIENCE_SECONDS 6
#define WORKER_RETRY_SECONDS 0.1

/* Why a worker has no URL. */
extern const struct error worker_revoked;

/* `reply->error.code` is "worker_unavailable" if it was not reached. `reply->sent` is then false only if it
 * certainly did nothing. */
typedef void worker_step(struct call *call, const struct http_reply *reply);

/* `worker` is more.worker of a result. Takes `head`, and copies the data. The worker has two minutes
 * to answer, and head.seconds more. */
void worker_call(struct call *call, const json_t *worker, const char *path, json_t *head, const void *data,
                 size_t size, worker_step *next);
/* more.sandbox of a result, with its variables unsealed; borrowed. NULL if the call has been failed. */
json_t *worker_sandbox(struct call *call, const struct result *admitted);

/* What a server shows to a worker. */
void worker_token(const char *worker_id, char token[SECRET_HEX_SIZE]);
/* Tells the worker at "ID:URL" to sync now or, if `policy` is not NULL, just to apply that. */
void worker_poke(const char *address, json_t *policy);
