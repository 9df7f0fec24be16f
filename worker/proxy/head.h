/* The request with which a client opens its connection to the proxy: a CONNECT, or a request for a whole URL.
 */
#pragma once

#include "paddock/net/host.h"

#include <event2/buffer.h>

struct head {
    bool tunnel;          /* CONNECT */
    bool is_https;        /* a request for an https:// URL, so the proxy itself speaks TLS to the origin */
    char host[HOST_SIZE]; /* in normal form; after "ip_literal", the address in printable ASCII */
    int port;
};

/* Takes a whole request head from `in`, and adds to `out` what the origin should get: nothing, for a tunnel.
 * The error's code is "bad_request", "ip_literal" or "host_mismatch". */
MUST_CHECK int head_take(struct evbuffer *in, struct head *head, struct evbuffer *out, struct error *err);
