/* The answering end of links; see link_client.h. A link has one request at a time, whose owner answers it at
 * once or on any later turn of the loop. */
#pragma once

#include "paddock/base/memory.h"
#include "paddock/http/server.h"
#include "paddock/protocol/frame.h"

#define LINK_PATH "/internal/link"
#define LINK_REQUEST_MAX (28 * MIB)

struct link;

struct link_request {
    struct link *link;
    const char *bearer; /* with which the link was opened */
    const char *route;
    struct frame frame; /* the handler may take its members */
    size_t size;        /* of the frame, with its head */
};

/* Accepts the upgrade. The caller has checked the token and the version. */
void link_serve(struct http_request *http, void (*on_request)(struct link_request *request));
/* From now on, each link is closed as soon as it has no request. */
void link_server_quiesce(void);

/* `on_close` is called if the link closes before its request is answered, and never from inside a call to
 * this module. */
void link_own(struct link *link, void (*on_close)(void *arg), void *arg);
/* After either of these the link is no longer the owner's. `body` is borrowed, and NULL stands for {}. */
void link_answer(struct link *link, const json_t *body);
void link_fail(struct link *link, const struct error *err);

/* For an exchange of more than two frames: the owner takes the connection, with reading turned off. It ends
 * the exchange with one of the next two. */
struct bufferevent *link_detach(struct link *link);
/* The caller has sent `done`, a frame that is sent back. The link takes the connection again. */
void link_resume(struct link *link, struct bufferevent *connection, const json_t *done);
void link_close(struct link *link);
