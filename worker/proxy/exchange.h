/* The HTTP on one open connection: each request from its head to its row in reporting.requests. Its owner
 * decides which may go on. */
#pragma once

#include "paddock/base/id.h"
#include "paddock/net/address_guard.h"
#include "worker/inspect/request.h"
#include "worker/inspect/share.h"

#include <event2/bufferevent.h>

enum request_state {
    REQUEST_NONE,
    REQUEST_NEW,    /* to be judged */
    REQUEST_ASKING, /* waiting for a server to raise an approval */
    REQUEST_HELD,   /* waiting for a person */
    REQUEST_PASSED,
};

/* The request that is under way. Its owner fills in all but the first four members. */
struct request {
    enum request_state state;
    long number;
    const struct message_head *head;
    bool is_tls; /* towards the origin */

    bool is_inspected; /* its host has a secret or a rule, so it gets a row */
    char *path;        /* in normal form, if rules judge it */
    char *secrets;     /* the names of those that it carries, with commas; or NULL */
    char approval_id[ID_SIZE];
    bool is_asked; /* a server has been asked, and has not answered */
    bool is_granted_once;
    json_int_t held_at_revision;
    double waits_until; /* by the loop's clock */
};

/* All of it is borrowed, for the exchange's whole life. */
struct exchange_setting {
    const char *scope_id, *connection_id, *command_id, *host;
    int port;
    bool is_https;              /* the origin is reached by TLS even if the client speaks plain text */
    const struct endpoint *pin; /* or NULL */
    struct request_log *log;
    struct share *share;
    /* The owner calls exchange_pass, exchange_wait or exchange_refuse. */
    void (*on_request)(void *arg);
    /* A request began or ceased to wait, or was refused. `reason` is NULL if it was let through. */
    void (*on_news)(void *arg, const char *reason, const char *approval_id);
    /* Called once, when nothing more will go to the origin. If the exchange was cut short, `reason` says why.
     */
    void (*on_over)(void *arg, const char *reason);
    /* The client has been sent everything. This comes after `on_over`, and may free the exchange. */
    void (*on_end)(void *arg);
    void *arg;
};

/* Takes `client` and the origin's socket. */
struct exchange *exchange_new(const struct exchange_setting *setting, struct bufferevent *client, int origin);
/* Takes NULL. */
void exchange_free(struct exchange *exchange);

struct request *exchange_request(struct exchange *exchange);
/* `reason` is a static code, here and below. */
void exchange_pass(struct exchange *exchange, const char *reason, const struct treatment *treatment);
/* Adds masks to the response of a request that has already passed. If that cannot be done, the connection
 * ends. */
void exchange_mask_too(struct exchange *exchange, json_t *masks);
/* Answers it with an empty 200 in the origin's place, and ends the connection. */
void exchange_answer(struct exchange *exchange, const char *reason);
/* Moves the request to ASKING or HELD. */
void exchange_wait(struct exchange *exchange, enum request_state state, double seconds);
/* Ends the connection, and tells the client why if that is still possible. `detail` may be NULL. */
void exchange_refuse(struct exchange *exchange, const char *reason, const char *detail);

uint64_t exchange_sent(const struct exchange *exchange);
uint64_t exchange_received(const struct exchange *exchange);
