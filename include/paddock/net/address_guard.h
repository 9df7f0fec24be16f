/* Where a tenant may make this process connect: to public addresses that are neither blocked nor this host's,
 * and to the operator's pins. The proxy and webhooks both ask here. */
#pragma once

#include "paddock/net/host.h"
#include "paddock/net/lookup.h"

#define ADDRESS_GUARD_CHOSEN 6

/* Both are arrays of settings as typed, or NULL. */
MUST_CHECK int address_guard_open(const json_t *pin_settings, const json_t *block_settings,
                                  struct error *err);
void address_guard_close(void);

/* The pin that names this tenant, else the one for all, else NULL. */
const struct endpoint *address_guard_find_pin(const char *host, const char *tenant, const char *tenant_id);
/* NULL if a name may lead to this address, else the reason why not. */
const char *address_guard_check(const struct address *address);
/* The same for a name, before it is looked up. */
const char *address_guard_check_name(const char *host);
/* Checks every address of an answer, and picks a few of each family to try. Gives NULL, or the reason why
 * there is none. If an address is the reason, `refused` is set to it. */
const char *address_guard_choose(const struct lookup_answer *answer,
                                 struct address chosen[ADDRESS_GUARD_CHOSEN], size_t *count,
                                 struct address *refused);
