/* One blocking HTTP request, for a worker's job or a server's thread. Never for an event loop. */
#pragma once

#include "paddock/base/error.h"

#define HTTP_FETCH_SECONDS 180
#define AUTO_HTTP_SESSION __attribute__((cleanup(http_session_close)))

/* Keeps connections alive. A zeroed one is ready. */
struct http_session {
    void *curl;
};

struct http_fetch {
    const char *method, *url;
    const char *token;         /* NULL unless the peer is a server or a worker */
    const char *ca_file;       /* may be NULL */
    const char *authorization; /* for any other peer: the value of that header, or NULL */
    const char *type;          /* for any other peer: the Content-Type, or NULL to send none */
    double seconds;            /* 0 means HTTP_FETCH_SECONDS */
    const void *body;          /* NULL for none */
    size_t size;
    size_t start, length; /* the range to ask for, if it has a length */

    /* The answer, of any status. The caller frees `reply`, also after a failure. */
    long status;
    double retry_after; /* in seconds; 0 if it did not say */
    char *reply;
    size_t reply_size;
};

/* Fails with the code "unreachable" if no whole answer of at most 32 MiB came, or if a peer that was
 * shown a token speaks another version of the protocol. The detail has no URL. */
MUST_CHECK int http_fetch(struct http_session *session, struct http_fetch *fetch, struct error *err);
void http_session_close(struct http_session *session);
