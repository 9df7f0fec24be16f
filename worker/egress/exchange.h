/* Carries one plain HTTP request and its response. Whatever the client sends after that request is dropped,
 * and the response tells it to connect again, so every request is judged by itself. */
#pragma once

#include "worker/egress/body.h"

#include <event2/bufferevent.h>

struct exchange_outcome {
    const char *problem; /* NULL, "bad_request" or "bad_response" */
    bool answered;       /* some of a final response has gone to the client */
    uint64_t sent, received;
};

/* Borrows `client`, whose input starts with the body. Takes `origin`, whose output holds the head. `on_end`
 * is called once, on a later turn of the loop; the end of the response may still be in the client's output.
 */
struct exchange *exchange_new(struct bufferevent *client, struct bufferevent *origin, struct body body,
                              void (*on_end)(void *arg), void *arg);
const struct exchange_outcome *exchange_outcome(const struct exchange *exchange);
/* Takes NULL. The client then needs new callbacks. */
void exchange_free(struct exchange *exchange);
