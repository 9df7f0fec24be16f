#include "server/workers/worker_call.h"

#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "paddock/base/variables.h"

#include <string.h>

#define ANSWER_SECONDS 120 /* a sandbox may have to start first */

struct attempt {
    struct call *call;
    char *url, token[SECRET_HEX_SIZE];
    json_t *head;
    void *data;
    size_t size;
    bool revoked;
    double give_up;
    struct timer *retry;
    worker_step *next;
};

/* One under way for each worker; more are folded into one that follows it. */
struct poke {
    char *address;
    bool again;
};

static struct map pokes;

const struct error worker_revoked = {"worker_unavailable",
                                     "The scope's worker was revoked. Bring the scope back from its last "
                                     "snapshot with `paddock scope recover`."};

void worker_token(const char *worker_id, char token[SECRET_HEX_SIZE])
{
    secret_mac("worker token", worker_id, strlen(worker_id), token);
}

static void send_attempt(void *arg);

static void on_reply(void *arg, const struct http_reply *answer)
{
    struct attempt *attempt = arg;
    struct http_reply reply = *answer;
    /* A worker that has not synced yet refuses before it looks at the request. */
    if (!reply.body && !strcmp(reply.error.code, "worker_unavailable"))
        reply.sent = false;
    if (!reply.sent && loop_now() < attempt->give_up) {
        if (!attempt->retry)
            attempt->retry = timer_new(send_attempt, attempt);
        timer_set(attempt->retry, WORKER_RETRY_SECONDS);
        return;
    }
    if (attempt->revoked)
        reply.error = worker_revoked;
    else if (!reply.body &&
             (!strcmp(reply.error.code, "unreachable") || !strcmp(reply.error.code, "unauthenticated")))
        fail(&reply.error, "worker_unavailable",
             "The scope's worker cannot be reached (%s). Try again shortly.", reply.error.detail);
    attempt->next(attempt->call, &reply);
    call_release(attempt->call);
    timer_free(attempt->retry);
    json_decref(attempt->head);
    free(attempt->url);
    free(attempt->data);
    free(attempt);
}

static void send_attempt(void *arg)
{
    struct attempt *attempt = arg;
    http_post_frame(attempt->url, attempt->token, attempt->head, attempt->data, attempt->size,
                    ANSWER_SECONDS + (double)json_int(attempt->head, "seconds"), on_reply, attempt);
}

void worker_call(struct call *call, const json_t *worker, const char *path, json_t *head, const void *data,
                 size_t size, worker_step *next)
{
    struct attempt *attempt = xcalloc(sizeof *attempt);
    *attempt =
        (struct attempt){.call = call,
                         .url = xprintf("%s%s", json_str(worker, "url"), path),
                         .head = head,
                         .data = size ? memcpy(must(malloc(size)), data, size) : NULL,
                         .size = size,
                         .revoked = !json_get(worker, "url"),
                         .give_up = loop_now() + (json_flag(worker, "up") ? WORKER_PATIENCE_SECONDS : 0),
                         .next = next};
    worker_token(json_str(worker, "id"), attempt->token);
    call_hold(call);
    send_attempt(attempt);
}

json_t *worker_sandbox(struct call *call, const struct result *admitted)
{
    json_t *sandbox = json_get(admitted->more, "sandbox");
    struct error err;
    if (!variables_open(call->tenant_id, json_get(sandbox, "env"), &err))
        return sandbox;
    call_fail(call, &err);
    return NULL;
}

static void send_poke(struct poke *poke, json_t *policy);

/* A poke that fails costs a second at most, until the worker's next sync. */
static void on_poked(void *arg, const struct http_reply *reply)
{
    struct poke *poke = arg;
    if (poke->again && reply->body) {
        send_poke(poke, NULL);
        return;
    }
    map_remove(&pokes, poke->address);
    free(poke->address);
    free(poke);
}

static void send_poke(struct poke *poke, json_t *policy)
{
    char id[ID_SIZE], token[SECRET_HEX_SIZE];
    snprintf(id, sizeof id, "%s", poke->address);
    worker_token(id, token);
    AUTO_FREE char *url = xprintf("%s/poke", poke->address + ID_SIZE);
    json_auto_t *head = json_pack("{s:O*}", "network", policy);
    poke->again = false;
    http_post_frame(url, token, head, NULL, 0, 2, on_poked, poke);
}

void worker_poke(const char *address, json_t *policy)
{
    struct poke *poke = map_get(&pokes, address);
    if (poke) {
        poke->again = true;
    } else if (strlen(address) > ID_SIZE) {
        poke = xcalloc(sizeof *poke);
        poke->address = xstrdup(address);
        map_put(&pokes, poke->address, poke);
        send_poke(poke, policy);
    }
}
