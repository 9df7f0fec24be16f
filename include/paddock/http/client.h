/* A worker's HTTP calls to servers, on the event loop, over kept-alive connections. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>
#include <stdbool.h>

struct http_reply {
    json_t *body;              /* borrowed; NULL unless the peer answered 2xx with JSON */
    struct error error;        /* otherwise the peer's problem, or the code "unreachable" */
    struct evbuffer *unparsed; /* borrowed; in place of both, see link_client_open */
    bool sent;                 /* false only if the request certainly never left */
    bool declined;             /* a link was asked for, and the peer answered otherwise */
    int protocol;              /* the version that the peer speaks, or 0 if the reply does not show it */
};

/* `ca_file` may be NULL, for the system's authorities. */
void http_client_open(const char *ca_file);
/* Fails every call that is still under way. */
void http_client_close(void);

/* Takes `body`. `done` is called once, on a later turn of the loop. */
void http_post(const char *url, const char *token, struct evbuffer *body, double seconds,
               void (*done)(void *arg, const struct http_reply *reply), void *arg);
/* The same, with one frame as the body. */
void http_post_frame(const char *url, const char *token, const json_t *head, const void *data, size_t size,
                     double seconds, void (*done)(void *arg, const struct http_reply *reply), void *arg);
