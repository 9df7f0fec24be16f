/* Serves HTTP/1.1 on the event loop. A request is handed over as soon as its headers have come, and waits
 * until its owner reads the body or answers, at once or on any later turn of the loop. */
#pragma once

#include "paddock/base/error.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

#define HTTP_UNKNOWN_SIZE UINT64_MAX

struct http_server;
struct http_request;

struct http_settings {
    const char *listen;                    /* ADDRESS:PORT; port 0 takes a free one */
    const char *tls_certificate, *tls_key; /* PEM files, or NULL */
    bool allow_plaintext;                  /* off loopback too */
    long request_seconds;                  /* for the headers to come, and again for a buffered body */
    void (*on_request)(struct http_request *request);
};

/* Whether this ADDRESS:PORT is well-formed, and off loopback. It may block to look a name up. */
bool http_server_needs_tls(const char *listen);
struct http_server *http_server_open(const struct http_settings *settings, struct error *err);
const char *http_server_url(const struct http_server *server);
/* Takes no new connections. Each open one is closed after its next answer, which tells the client so. */
void http_server_quiesce(struct http_server *server);
/* Whether some connection was opened or answered a moment ago. Closing it now could cross its next request.
 */
bool http_server_expects_request(const struct http_server *server);
/* Whether the end of some answer has yet to reach the kernel, and would be lost by closing now. */
bool http_server_has_unsent(const struct http_server *server);
void http_server_close(struct http_server *server);

const char *http_method(const struct http_request *request);
const char *http_path(const struct http_request *request);   /* still percent-encoded */
const char *http_target(const struct http_request *request); /* the path and the query, as they were sent */
/* Whether the client used TLS, to this server or, by X-Forwarded-Proto, to a proxy in front of it. */
bool http_is_secure(const struct http_request *request);
void http_each_header(const struct http_request *request,
                      void (*visit)(void *arg, const char *name, const char *value), void *arg);
const char *http_header(const struct http_request *request, const char *name);
const char *http_bearer(const struct http_request *request); /* the key in Authorization, or NULL */
/* Visits each query parameter, still percent-encoded, until `visit` returns -1; returns that or 0. */
int http_query(const struct http_request *request,
               int (*visit)(void *arg, const char *name, const char *value), void *arg);

/* `arg` goes to every callback below. `on_close` is called once, when the answer has been sent or the client
 * has gone, and never from inside a call to this module. The request is invalid afterwards. */
void http_own(struct http_request *request, void (*on_close)(void *arg), void *arg);
/* Notice the client leaving while it is kept waiting. */
void http_watch(struct http_request *request);

/* As the headers declare it; HTTP_UNKNOWN_SIZE if it comes in chunks. */
uint64_t http_body_size(const struct http_request *request);
/* Buffers the body. Past `limit` bytes, `on_body` gets NULL. */
void http_read_body(struct http_request *request, size_t limit,
                    void (*on_body)(void *arg, struct evbuffer *body));
/* Streams the body, ending with a call of size 0. `on_data` returns false to pause until http_read_more. */
void http_read_stream(struct http_request *request,
                      bool (*on_data)(void *arg, const void *data, size_t size));
void http_read_more(struct http_request *request);
/* Gives the rest of a streamed body `request_seconds` to come, as a buffered one has, or stops that clock. */
void http_set_deadline(struct http_request *request, bool running);

/* Adds a header to the coming answer. */
void http_add_header(struct http_request *request, const char *name, const char *value);
/* The same, but a name may repeat, and the value need not be UTF-8. */
void http_append_header(struct http_request *request, const char *name, const char *value);
void http_respond(struct http_request *request, int status, const char *type, const void *body, size_t size);
void http_respond_json(struct http_request *request, int status, const json_t *body);
/* The same for JSON that has been printed. Takes the text. */
void http_respond_printed(struct http_request *request, int status, char *json);
/* An RFC 9457 problem document; `extra`, if not NULL, holds more members. */
void http_respond_problem(struct http_request *request, const struct error *err, json_t *extra);

/* A streamed answer. Add to the buffer, then call http_stream_flush; `on_drain` says that it is empty again.
 */
struct evbuffer *http_stream_begin(struct http_request *request, int status, const char *type, uint64_t size,
                                   void (*on_drain)(void *arg));
void http_stream_flush(struct http_request *request);
void http_stream_end(struct http_request *request);
/* Drops the connection, so that the client can tell that the answer is not whole. */
void http_abort(struct http_request *request);

/* Answers 101. `on_socket` borrows the socket, with the bytes already read from it, until it calls
 * http_upgrade_close. */
void http_upgrade(struct http_request *request, const char *protocol,
                  void (*on_socket)(void *arg, int fd, const void *early, size_t size));
void http_upgrade_close(struct http_request *request);
