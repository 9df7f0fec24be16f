#include "server/api/contexts.h"

#include "server/call/call_query.h"
#include "server/workers/worker_call.h"

struct answer {
    int status;
    json_t *body;
};

static void clear(struct call *call)
{
    json_decref(CALL_CONTEXT(call, struct answer)->body);
}

/* The call succeeds even if the worker cannot be reached. The next cell carries the context's new epoch, so
 * the guest replaces the old kernel then. */
static void on_ended(struct call *call, const struct http_reply *reply)
{
    const struct answer *answer = CALL_CONTEXT(call, struct answer);
    call_reply(call, answer->status, answer->body);
}

static void on_recorded(struct call *call, const struct result *result)
{
    json_t *address, *order;
    struct worker_address worker;
    struct error err;
    if (result->replayed || !json_get(result->more, "order")) {
        call_reply_result(call, result);
    } else if (json_parse(result->more, "a context's place", &err, "{s:o,s:o}", "worker", &address, "order",
                          &order) ||
               worker_address_parse(address, &worker, &err)) {
        call_fail(call, &err);
    } else {
        *CALL_CONTEXT_NEW(call, struct answer, clear) =
            (struct answer){result->status, json_incref(result->body)};
        worker_call(call, &worker, "/end-context", json_incref(order), NULL, 0, on_ended);
    }
}

void contexts_end_kernel(struct call *call)
{
    call_query(call, on_recorded);
}
