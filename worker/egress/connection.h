/* What the parts of the proxy share: a sandbox's state (egress.c), its connections (connection.c), and the
 * decision to let each through (admit.c). */
#pragma once

#include "paddock/base/id.h"
#include "paddock/base/memory.h"
#include "worker/egress/address.h"
#include "worker/egress/head.h"
#include "worker/egress/policy.h"

#include <event2/bufferevent.h>

struct egress {
    LIST_ENTRY(egress) link;
    char scope_id[ID_SIZE];
    struct policy *policy; /* the newest that came, or NULL */
    bool policy_is_void;   /* a malformed one came after it, so it allows nothing */
    struct timer *expiry;  /* of the next grant */
    struct ledger *ledger;
    TAILQ_HEAD(, connection) connections; /* oldest first */
    size_t connection_count;
    LIST_HEAD(, ask) asks; /* calls to a server that are under way */
    double ask_allowance, allowance_time;
};

/* A connection only moves down this list, and may skip. */
enum connection_state {
    CONNECTION_HEAD,    /* reading the request */
    CONNECTION_ASKING,  /* waiting for a server to raise an approval */
    CONNECTION_HELD,    /* waiting for a person */
    CONNECTION_DIALING, /* allowed; resolving and connecting */
    CONNECTION_HELLO,   /* connected; reading the TLS server name */
    CONNECTION_OPEN,    /* carrying bytes */
    CONNECTION_CLOSING, /* recorded; seeing that the client gets the last of its answer */
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct egress *egress;
    enum connection_state state;
    struct timer *deadline; /* of the state */

    char command_id[ID_SIZE]; /* this and the other texts are empty until known */
    bool interactive;
    bool client_done; /* it has half-closed, or gone */
    size_t scanned;
    struct head head;
    struct evbuffer *request; /* the head for the origin */

    const char *reason; /* a static code: why it was allowed, or why it ended early */
    char approval_id[ID_SIZE], grant_id[ID_SIZE];
    json_int_t held_at_revision;
    bool pinned;
    char address[ADDRESS_TEXT_SIZE];
    double started_at;
    uint64_t bytes_at_last_look;

    struct bufferevent *client, *origin; /* NULL once a relay or an exchange has taken them */
    struct dial *dial;
    struct relay *relay;
    struct exchange *exchange;
};

/* Whether a server was heard recently enough for grants to be believed. */
bool egress_trusts_grants(void);

struct connection *connection_new(struct egress *egress, struct bufferevent *client, const char *command_id,
                                  bool interactive);
/* Reads what the client has sent already. The connection may be freed. */
void connection_start(struct connection *connection);
/* Moves it to ASKING or HELD. */
void connection_wait(struct connection *connection, enum connection_state state, double seconds);
void connection_dial(struct connection *connection, bool may_use_pin);
/* Records it, and tells the client why if that is still possible. It may be freed. */
void connection_refuse(struct connection *connection, const char *reason);
/* Records it and frees it. `reason` may be NULL, to keep the one that it has. */
void connection_drop(struct connection *connection, const char *reason);
/* How many the whole worker has. */
size_t connection_total(void);

/* Decides about a connection whose head has just been read. */
void admit_new(struct connection *connection);
/* Decides again about each one, after the policy or the clock has moved. */
void admit_review(struct egress *egress);
/* Leaves the answers to its asks unheard. */
void admit_forget(struct egress *egress);
