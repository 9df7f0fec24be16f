/* The guest's connections to the worker. */
#pragma once

#include "paddock/protocol/frame.h"

#include <event2/bufferevent.h>

/* For the control connection, which is made again whenever it ends. */
struct link_handlers {
    json_t *(*make_hello)(void); /* gives a new object, to be the first frame */
    void (*on_connected)(void);
    void (*on_frame)(const struct frame *frame);
};

/* Keeps the control connection up from now on. */
void link_open(const char *token, struct link_handlers handlers);
/* Sends a frame on the control connection; it is dropped if the worker is away. */
void link_send(const json_t *head, const void *data, size_t size);
/* A new connection to the worker, which closes when freed, or NULL if the worker is away. Takes `hello`, such
 * as {type: "proxy", command_id}, and queues it as the first frame, with the token. */
struct bufferevent *link_dial(json_t *hello);
/* The same as a bare non-blocking socket, or -1. */
int link_dial_socket(json_t *hello);
/* For a forked helper: a blocking connection that has sent `hello`, or -1. The process forgets the token. */
int link_dial_once(json_t *hello);
