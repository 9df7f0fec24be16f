/* The heads of HTTP/1 messages that pass the proxy. Each is parsed strictly and written afresh, so that an
 * origin cannot read it differently. */
#pragma once

#include "paddock/net/host.h"
#include "worker/egress/body.h"

#include <event2/buffer.h>

#define HEAD_LIMIT ((size_t)64 * 1024)

struct head {
    bool tunnel;          /* CONNECT */
    char host[HOST_SIZE]; /* in normal form; after "ip_literal", the address in printable ASCII */
    int port;
    struct body body;
};

/* The size of the head at the front of `in`, or 0 while it is not whole. `scanned` starts at 0, and spares
 * the next call what this one has seen. */
size_t head_measure(struct evbuffer *in, size_t *scanned);

/* Parses a whole request head, and adds to `out` what the origin should get: nothing, for a tunnel.
 * The error's code is "bad_request", "ip_literal" or "host_mismatch". */
MUST_CHECK int head_parse_request(const char *data, size_t size, struct head *head, struct evbuffer *out,
                                  struct error *err);

/* Adds to `out` a response head that tells the client not to reuse its connection. Gives the status, or -1.
 */
MUST_CHECK int head_pass_response(const char *data, size_t size, struct evbuffer *out);
