/* The connections that a sandbox makes through the proxy, each from its first byte to its row in
 * reporting.egress. The owner of their set decides which may go through. */
#pragma once

#include "paddock/base/id.h"
#include "paddock/base/memory.h"
#include "paddock/net/address.h"
#include "paddock/net/address_guard.h"
#include "worker/inspect/share.h"
#include "worker/proxy/head.h"

#include <event2/bufferevent.h>

struct connection;

/* One sandbox's connections. */
struct connection_set {
    char scope_id[ID_SIZE];
    struct ledger *ledger;
    struct holds *holds;
    struct request_log *requests;
    struct share *share;
    struct listener *listener;     /* or NULL */
    TAILQ_HEAD(, connection) list; /* oldest first */
    size_t count;
    bool has_held;     /* a connection may have waited for a person */
    bool records_full; /* as the newest policy says */
    /* A connection's request has been read. This must call connection_dial, connection_wait or
     * connection_refuse. */
    void (*on_request)(void *arg, struct connection *connection);
    /* Its exchange has a request, which this must decide about. */
    void (*on_http_request)(void *arg, struct connection *connection);
    void *arg;
};

/* A connection only moves down this list, though it may skip states. */
enum connection_state {
    CONNECTION_HEAD,    /* reading the request */
    CONNECTION_ASKING,  /* waiting for a server to raise an approval */
    CONNECTION_HELD,    /* waiting for a person */
    CONNECTION_DIALING, /* allowed; resolving and connecting */
    CONNECTION_HELLO,   /* connected; reading the TLS server name */
    CONNECTION_OPEN,    /* carrying bytes */
    CONNECTION_CLOSING, /* recorded; seeing that the client gets the last of its answer */
    CONNECTION_LOCAL,   /* carried to the guest, and neither judged nor recorded */
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connection_set *set;
    char id[ID_SIZE];
    enum connection_state state;
    struct timer *deadline; /* for leaving the state that it is in */

    char command_id[ID_SIZE]; /* this and the other texts are empty until known */
    bool interactive;
    int client_port;  /* 0 if the guest relays it */
    bool client_done; /* it has half-closed, or gone */
    size_t scanned;   /* bytes of the request searched for the end of its head */
    struct head head;
    struct evbuffer *request; /* the head for the origin */

    const char *reason; /* a static code: why it was allowed, or why it ended early */
    char approval_id[ID_SIZE], grant_id[ID_SIZE];
    json_int_t held_at_revision;
    double waits_until; /* while it is held, by the loop's clock */
    bool pinned;        /* it goes to the address of an operator's pin */
    struct endpoint pin;
    bool pin_withheld; /* its name has a pin, which the policy does not let it use */
    bool inspected;    /* set by the owner: its tunnel must carry HTTP, which the proxy reads */
    char address[ADDRESS_TEXT_SIZE];
    double started_at, opened_at; /* by the wall clock, and by the loop's */
    struct ledger_row *row;       /* from when its request has been read until it is recorded */
    struct timer *progress;       /* updates the row while it is open */
    uint64_t bytes_at_last_look;  /* if more have passed by the deadline, it is not idle */

    struct bufferevent *client; /* NULL once a relay or an exchange has taken it */
    int origin;                 /* a socket; -1 before the dial, and once it has been taken */
    int client_socket;          /* the client's descriptor, borrowed from whoever has `client` */
    struct timer *delivery;     /* runs after its end, until the client has read the last bytes */
    struct dial *dial;
    struct relay *relay;
    struct exchange *exchange;
    struct task review; /* of its exchange's request */
};

struct connection *connection_new(struct connection_set *set, struct bufferevent *client,
                                  const char *command_id, bool interactive);
/* Reads what the client has sent already. The connection may be freed. */
void connection_start(struct connection *connection);
/* In place of connection_start: refuses it once it has said where it wanted to go, so that its command can be
 * told. The connection may be freed. */
void connection_turn_away(struct connection *connection, const char *reason);
/* Has `on_http_request` called again, before any more of the sandbox's HTTP moves. It needs an exchange. */
void connection_review_request(struct connection *connection);
/* Moves it to ASKING or HELD. */
void connection_wait(struct connection *connection, enum connection_state state, double seconds);
/* `pin` is the operator's pin for its name, or NULL. */
void connection_dial(struct connection *connection, const struct endpoint *pin, bool may_use_pin);
/* Records it, and tells the client why if that is still possible. It may be freed. */
void connection_refuse(struct connection *connection, const char *reason);
/* Records it and frees it. `reason` may be NULL, to keep the one that it has. */
void connection_drop(struct connection *connection, const char *reason);
/* The number of connections of all sandboxes. */
size_t connection_total(void);
