/* Carries HTTP between a sandbox's client and an origin, one request at a time, and has its owner judge each.
 * If the client speaks TLS, so does the origin, and its certificate is verified before it is sent anything.
 */
#pragma once

#include "worker/inspect/request.h"
#include "worker/inspect/share.h"

#include <event2/bufferevent.h>

struct inspection;

/* None of these is called from within a function of this module, and only `on_end` may free the inspection.
 */
struct inspection_events {
    /* The owner calls inspection_pass or inspection_refuse, now or later. `head` lasts until `on_outcome` or
     * the end. `is_tls` says whether the request would reach the origin over TLS. */
    void (*on_request)(void *arg, const struct message_head *head, bool is_tls);
    /* The origin's final status, as it goes to the client. */
    void (*on_status)(void *arg, int status);
    /* The request is over, and another may follow. */
    void (*on_outcome)(void *arg);
    /* The origin has closed its connection, and a request needs another: the owner calls
     * inspection_give_origin or inspection_refuse, now or later. */
    void (*on_need_origin)(void *arg);
    /* The code is a refusal's reason. The owner calls inspection_refuse now. */
    void (*on_problem)(void *arg, const struct error *err);
    /* No request will follow, and the origin has been let go. It is not called after inspection_refuse. */
    void (*on_closing)(void *arg);
    /* The client has been sent everything. */
    void (*on_end)(void *arg);
};

/* Takes `client`, with what is in its buffers, and the origin's socket. Borrows `host`, `share` and `events`.
 * With `is_https`, the origin is reached by TLS even if the client speaks plain text.
 */
struct inspection *inspection_new(struct bufferevent *client, int origin, const char *host, int port,
                                  bool is_https, struct share *share, const struct inspection_events *events,
                                  void *arg);
/* Takes NULL. */
void inspection_free(struct inspection *inspection);

/* Credentials are left out unless the origin is reached by TLS. */
void inspection_pass(struct inspection *inspection, const struct treatment *treatment);
/* The response that is under way must not show these either. Gives false if it was not being masked at all,
 * and so may be compressed. */
bool inspection_mask_too(struct inspection *inspection, json_t *masks);
/* Ends the connection. The client gets `answer`, a whole response, unless it has had the start of another. */
void inspection_refuse(struct inspection *inspection, struct evbuffer *answer);
/* Takes the socket. */
void inspection_give_origin(struct inspection *inspection, int origin);

/* Bytes to the origin and from it, over all of its connections. */
uint64_t inspection_sent(const struct inspection *inspection);
uint64_t inspection_received(const struct inspection *inspection);
