/* The calling end of links. A link is an upgraded connection that carries one exchange of frames at a time,
 * and is kept for the next one. Exchanges that overlap use different links, so none waits behind another. See
 * "Links" in docs/protocols.md. */
#pragma once

#include "paddock/http/client.h"

#include <event2/bufferevent.h>

/* Whom a link leads to, and the bearer token that opens it. Free it with free(). If the URL has a fragment,
 * that is the certificate_digest of the only certificate to accept, whoever signed it and whatever it names.
 */
struct link_peer;
struct link_peer *link_peer_new(const char *url, const char *token);

/* `ca_file` may be NULL, for the system's authorities. An answer that is larger than `parse_max` is left for
 * the caller to parse. */
MUST_CHECK int link_client_open(const char *ca_file, size_t parse_max, struct error *err);
/* Fails every call that is still under way. */
void link_client_close(void);

/* Sends one frame to a route such as "/commands". `done` is called once, on a later turn of the loop. */
void link_call(const struct link_peer *peer, const char *route, const json_t *head, const void *data,
               size_t size, double seconds, void (*done)(void *arg, const struct http_reply *reply),
               void *arg);

/* For an exchange of more than two frames. `done` takes a link, at once if one is kept; or else it gets the
 * failure, on a later turn of the loop. */
void link_take(const struct link_peer *peer,
               void (*done)(void *arg, struct bufferevent *link, const struct http_reply *failure),
               void *arg);
/* Sends such an exchange's first frame. */
void link_begin(struct bufferevent *link, const char *route, const json_t *head);
/* A link breaks if its peer takes no bytes for some seconds. This lifts the limit, until link_finish. */
void link_allow_stalls(struct bufferevent *link);
/* Takes the link, and tells the peer that the exchange is over. It is kept once the peer has confirmed that.
 */
void link_finish(const struct link_peer *peer, struct bufferevent *link);
