/* What a client is told when the proxy will not, or cannot, carry its connection. */
#pragma once

#include <event2/buffer.h>

struct refusal {
    const char *reason;
    const char *host; /* these two are empty if there is none */
    const char *approval_id;
    int port;
    const char *detail; /* NULL for the reason's own */
};

/* The static form of a reason that the server gave; an unknown one becomes "not_allowed". */
const char *refusal_reason(const char *text);
/* Adds a whole HTTP response, and gives its status. */
int refusal_write(const struct refusal *refusal, struct evbuffer *out);
