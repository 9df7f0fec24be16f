/* What the parts of a link share. */
#pragma once

#include "paddock/http/link_client.h"
#include "paddock/protocol/frame.h"

#define LINK_PROTOCOL "paddock-link"
/* Keep-alive probes stop while bytes are unacknowledged, so they would not show that a host has gone. */
#define LINK_STALL_SECONDS 28

struct link_peer {
    const char *url, *token; /* these point into `text` */
    char text[];
};

typedef void link_dialled(void *arg, struct bufferevent *link, const struct http_reply *failure);

MUST_CHECK int link_dial_open(const char *ca_file, struct error *err);
void link_dial_close(void);
/* Connects and upgrades. `done` is called once, on a later turn of the loop. */
void link_dial(const struct link_peer *peer, link_dialled *done, void *arg);
