/* What a proxy changes in the heads that pass between a visitor and an app. */
#pragma once

#include "paddock/base/secret.h"
#include "paddock/http/message.h"
#include "paddock/http/server.h"

#define REWRITE_COOKIE "paddock_preview"
#define REWRITE_FRAME_COOKIE "__Secure-paddock_preview"
#define REWRITE_TOKEN_HEADER "Paddock-Preview-Token"

struct rewrite {
    bool as_localhost;           /* the app is addressed as if the browser ran in the sandbox */
    bool is_secure;              /* the visitor uses TLS */
    bool on_api_origin;          /* so the answer must be neither cached nor run as a page */
    bool gives_cookie;           /* the answer is to leave the token with the browser */
    char token[SECRET_HEX_SIZE]; /* a private preview's, or empty */
    /* Whether a header is another credential of Paddock's. May be NULL. */
    bool (*is_credential)(const char *name, const char *value);
};

/* Writes the request's head, but for its framing and the empty line. `host_mask` may be NULL. */
void rewrite_request(const struct rewrite *how, const struct http_request *http, int port,
                     const char *host_mask, struct evbuffer *out);
/* Adds the app's headers to the coming answer. */
void rewrite_response(const struct rewrite *how, const struct message_head *head, int port,
                      struct http_request *http);
/* Adds the cookies that hold the token. */
void rewrite_give_cookie(const struct rewrite *how, struct http_request *http);
