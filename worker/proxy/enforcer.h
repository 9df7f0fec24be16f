/* Holds one sandbox's connections to its network policy: lets each through, refuses it, or asks a server for
 * an approval and makes it wait. */
#pragma once

#include "worker/network/policy.h"
#include "worker/proxy/connection.h"

/* Borrows the set. Until it has a policy, it asks a server about every connection. */
struct enforcer *enforcer_new(struct connection_set *connections, bool trusts_grants);
/* Answers that are still to come from a server are ignored. */
void enforcer_free(struct enforcer *enforcer);

/* Decides about a connection whose request has just been read. */
void enforcer_decide(struct enforcer *enforcer, struct connection *connection);
/* The same for the HTTP request that an open connection has just brought. */
void enforcer_decide_request(struct enforcer *enforcer, struct connection *connection);

/* Both of these judge every connection again, including open ones. `policy` is as for proxy_set_policy. */
void enforcer_set_policy(struct enforcer *enforcer, struct policy *policy);
/* Grants are not trusted while the worker could have missed a revocation. */
void enforcer_trust_grants(struct enforcer *enforcer, bool trusts);
