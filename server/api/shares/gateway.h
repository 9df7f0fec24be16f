/* A gateway leads visitors to a sandbox's ports under one credential, such as a preview. It keeps the
 * database's verdict on that credential, and connections to the ports, so that most requests need neither a
 * query nor a new connection. The verdict is asked for again whenever something may have changed it. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/memory.h"
#include "server/base/pacer.h"

#include <event2/bufferevent.h>
#include <stdbool.h>

struct gateway;

/* One request's use of a gateway. No callback comes after gateway_leave. */
struct visitor {
    int port;        /* 0 for the one that the credential names */
    bool may_repeat; /* it is safe to send again, so it may use a connection that the app is about to close */
    bool wants_new;  /* a kept connection will not do */
    /* Takes the connection, and may be called at once. The visitor's port has been filled in. */
    void (*on_connected)(struct visitor *visitor, struct bufferevent *connection, bool was_kept);
    /* There is no connection to be had, or the credential has ended. It must call gateway_leave. */
    void (*on_refused)(struct visitor *visitor, const struct error *err);

    /* The rest is gateway.c's. */
    TAILQ_ENTRY(visitor) link;
    struct gateway *gateway;
    enum { VISITOR_PACED, VISITOR_WAITING, VISITOR_DIALLING, VISITOR_CONNECTED } state;
    struct pacer_waiter pace;
    struct port_call *dial;
    bool has_retried;
    bool is_late; /* it came after a change that the query under way may not see */
    double first_dial;
};

/* The gateway of this name, or NULL. It stays valid until the loop's next turn. */
struct gateway *gateway_find(const char *name);
/* `function`, of schema `api`, gets `request` (taken) and answers as api.share_find does. Until that has
 * named the tenant, it is asked in `lane`. The topic share:NAME says that its answer has changed. */
struct gateway *gateway_new(const char *name, const char *lane, const char *function, json_t *request);

void gateway_enter(struct gateway *gateway, struct visitor *visitor);
/* For a visitor whose connection turned out to be closed. */
void gateway_reconnect(struct visitor *visitor);
/* Takes `connection`, which is NULL unless it can serve another request. Leaving twice does no harm. */
void gateway_leave(struct visitor *visitor, struct bufferevent *connection);

/* For a connected visitor: what the gateway's function answered, its tenant, and the bytes that it may buffer
 * in each direction. */
const json_t *gateway_terms(const struct visitor *visitor);
const char *gateway_tenant(const struct visitor *visitor);
size_t gateway_high_water(const struct visitor *visitor);

/* As pacer_step, with the pacer of a connected visitor's tenant. `on_turn` gets the visitor. */
bool gateway_step(struct visitor *visitor, void (*on_turn)(void *visitor));
bool gateway_is_pacing(const struct visitor *visitor);

/* The visitors of all gateways. */
size_t gateway_visitor_count(void);
/* After the last visitor has left. */
void gateway_close_all(void);
