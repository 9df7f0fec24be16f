#include "server/api/shares/port_pool.h"

#include "paddock/base/loop.h"

#include <stdlib.h>

#define KEEP_SECONDS 1.5 /* Gunicorn closes an idle connection after 2 s, and most other servers later */

struct idle {
    TAILQ_ENTRY(idle) link;
    struct port_pool *pool;
    struct bufferevent *connection;
    int port;
    double since;
};

static struct bufferevent *take_out(struct idle *idle)
{
    struct bufferevent *connection = idle->connection;
    TAILQ_REMOVE(&idle->pool->idle, idle, link);
    free(idle);
    return connection;
}

static void sweep(void *arg)
{
    struct port_pool *pool = arg;
    double now = loop_now();
    TAILQ_FOREACH_SAFE (idle, &pool->idle, link) {
        if (idle->since + KEEP_SECONDS <= now)
            bufferevent_free(take_out(idle));
        else
            timer_within(pool->sweep, idle->since + KEEP_SECONDS - now);
    }
}

/* Bytes that nobody asked for would be taken for the next answer. */
static void on_bytes(struct bufferevent *connection, void *arg)
{
    bufferevent_free(take_out(arg));
}

static void on_closed(struct bufferevent *connection, short what, void *arg)
{
    bufferevent_free(take_out(arg));
}

void port_pool_init(struct port_pool *pool)
{
    TAILQ_INIT(&pool->idle);
    pool->sweep = timer_new(sweep, pool);
}

void port_pool_put(struct port_pool *pool, int port, struct bufferevent *connection)
{
    struct idle *idle = xcalloc(sizeof *idle);
    *idle = (struct idle){.pool = pool, .connection = connection, .port = port, .since = loop_now()};
    bufferevent_setcb(connection, on_bytes, NULL, on_closed, idle);
    if (!(bufferevent_get_enabled(connection) & EV_READ))
        bufferevent_enable(connection, EV_READ);
    TAILQ_INSERT_HEAD(&pool->idle, idle, link);
    timer_within(pool->sweep, KEEP_SECONDS);
}

struct bufferevent *port_pool_take(struct port_pool *pool, int port, double seconds)
{
    struct idle *idle;
    TAILQ_FOREACH (idle, &pool->idle, link)
        if (idle->port == port)
            return loop_now() - idle->since <= seconds ? take_out(idle) : NULL;
    return NULL;
}

void port_pool_empty(struct port_pool *pool)
{
    TAILQ_FOREACH_SAFE (idle, &pool->idle, link)
        bufferevent_free(take_out(idle));
}

void port_pool_close(struct port_pool *pool)
{
    port_pool_empty(pool);
    timer_free(pool->sweep);
}
