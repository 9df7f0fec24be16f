/* Idle connections to a sandbox's ports. They keep it awake, so each is kept only for a moment. */
#pragma once

#include "paddock/base/memory.h"

#include <event2/bufferevent.h>

/* Starts with port_pool_init. */
struct port_pool {
    TAILQ_HEAD(idle_list, idle) idle; /* the newest first */
    struct timer *sweep;
};

void port_pool_init(struct port_pool *pool);
/* Takes the connection. */
void port_pool_put(struct port_pool *pool, int port, struct bufferevent *connection);
/* The newest connection to the port, or NULL if none has been idle for at most `seconds`. The caller must
 * replace its callbacks. */
struct bufferevent *port_pool_take(struct port_pool *pool, int port, double seconds);
void port_pool_empty(struct port_pool *pool);
void port_pool_close(struct port_pool *pool);
