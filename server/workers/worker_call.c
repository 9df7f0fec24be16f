#include "server/workers/worker_call.h"

#include "paddock/base/loop.h"
#include "paddock/protocol/version.h"
#include "server/base/large_json.h"

#include <string.h>

#define ANSWER_SECONDS 120 /* a sandbox may have to start first */

struct attempt {
    struct call *call;
    struct link_peer *peer;
    const char *route;
    json_t *head;
    void *data;
    size_t size;
    bool revoked;
    double give_up;
    struct timer *retry;
    worker_step *next;
};

const struct error worker_revoked = {
    "worker_unavailable", "The scope's worker was revoked, or has yet to start with its new key. If it will "
                          "not be back, go back to the last checkpoint with `paddock scope recover`."};

void worker_token(const char *key_id, char token[SECRET_HEX_SIZE])
{
    /* A worker learns its token from a server of its own version. So no worker of another version accepts
     * this one, even if it does not look at the header. */
    secret_mac("worker token " PROTOCOL_VERSION_TEXT, key_id, strlen(key_id), token);
}

struct link_peer *worker_peer(const struct worker_address *worker)
{
    char token[SECRET_HEX_SIZE];
    worker_token(worker->key_id, token);
    return link_peer_new(worker->url ? worker->url : "", token);
}

void worker_explain(struct http_reply *reply)
{
    if (protocol_differs(reply->protocol))
        protocol_mismatch(&reply->error, "the server", "the worker", reply->protocol);
    else if (!strcmp(reply->error.code, "unreachable") || !strcmp(reply->error.code, "unauthenticated"))
        fail(&reply->error, "worker_unavailable",
             "The scope's worker cannot be reached (%s). Try again shortly.", reply->error.detail);
}

static void send_attempt(void *arg);

static void take_reply(void *arg, const struct http_reply *answer)
{
    struct attempt *attempt = arg;
    struct http_reply reply = *answer;
    /* A worker that is starting or stopping refuses before it looks at the request. */
    if (!reply.body && !strcmp(reply.error.code, "worker_unavailable"))
        reply.sent = false;
    if (!reply.sent && strcmp(reply.error.code, "too_large") != 0 && loop_now() < attempt->give_up) {
        if (!attempt->retry)
            attempt->retry = timer_new(send_attempt, attempt);
        timer_set(attempt->retry, WORKER_RETRY_SECONDS);
        return;
    }
    if (attempt->revoked)
        reply.error = worker_revoked;
    else if (!reply.body)
        worker_explain(&reply);
    attempt->next(attempt->call, &reply);
    call_release(attempt->call);
    timer_free(attempt->retry);
    json_decref(attempt->head);
    free(attempt->peer);
    free(attempt->data);
    free(attempt);
}

static void on_parsed(void *attempt, const struct large_json_parsed *parsed)
{
    take_reply(attempt, &(struct http_reply){.body = parsed->value,
                                             .error = {"unreachable", "its answer is not JSON"},
                                             .sent = true});
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    const struct attempt *attempt = arg;
    if (reply->unparsed)
        large_json_parse(attempt->call->tenant_id, reply->unparsed, 0, SIZE_MAX, on_parsed, arg);
    else
        take_reply(arg, reply);
}

static void send_attempt(void *arg)
{
    struct attempt *attempt = arg;
    link_call(attempt->peer, attempt->route, attempt->head, attempt->data, attempt->size,
              ANSWER_SECONDS + (double)json_int(attempt->head, "seconds"), on_reply, attempt);
}

void worker_call(struct call *call, const struct worker_address *worker, const char *route, json_t *head,
                 const void *data, size_t size, worker_step *next)
{
    struct attempt *attempt = xcalloc(sizeof *attempt);
    *attempt =
        (struct attempt){.call = call,
                         .peer = worker_peer(worker),
                         .route = route,
                         .head = head,
                         .data = size ? memcpy(must(malloc(size)), data, size) : NULL,
                         .size = size,
                         .revoked = !worker->url,
                         .give_up = loop_now() + (worker->up && worker->url ? WORKER_PATIENCE_SECONDS : 0),
                         .next = next};
    call_hold(call);
    send_attempt(attempt);
}
