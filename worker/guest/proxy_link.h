/* The guest's link to the proxy, once that listens in the sandbox itself. Over it the guest says which
 * command made each connection, and gets back those that are for the sandbox's own addresses. */
#pragma once

#include <jansson.h>

struct proxy_link_handlers {
    /* Gives a new object: `command_id` if it is known, and `sole` if every connection is that command's. */
    json_t *(*find_owner)(int client_port);
    /* Takes a socket on which the proxy relays that client. */
    void (*take_local)(int socket, int client_port);
};

/* Asks the worker for a listener, unless there is one or it has just asked. Borrows `handlers`. */
void proxy_link_open(const struct proxy_link_handlers *handlers);
/* Tells the proxy that an earlier answer with `sole` no longer holds. Call it before a command starts, and
 * when one ends. */
void proxy_link_owners_change(void);
