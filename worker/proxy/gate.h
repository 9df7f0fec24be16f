/* Holds one sandbox's HTTP requests to its policy: lets each through with its secrets, refuses it, or asks a
 * server for an approval and makes it wait. The enforcer has allowed their connections. */
#pragma once

#include "worker/network/policy.h"
#include "worker/proxy/connection.h"

/* Borrows the set. */
struct gate *gate_new(struct connection_set *connections);
/* Answers that are still to come from a server are ignored. */
void gate_free(struct gate *gate);

/* Borrows the policy until the next call; NULL allows nothing. */
void gate_set_policy(struct gate *gate, const struct policy *policy, bool trusts_grants);
/* Decides about the connection's request: a new one, or one that is waiting or under way. */
void gate_decide(struct gate *gate, struct connection *connection);
