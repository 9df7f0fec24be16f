/* Opens the secrets in a network policy, on its way to a worker. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Replaces the member "network" of `holder`, if it has one, with a copy whose secrets have their values. A
 * secret that does not open is logged and left out, so that the rest of the policy still arrives. Returns
 * whether all opened. */
bool policy_secrets_open_member(json_t *holder);
/* The same for each policy of a list. */
void policy_secrets_open_list(json_t *policies);
