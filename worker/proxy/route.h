/* The exceptions to DNS and to the address guard in the worker's own settings: pins and blocked ranges. */
#pragma once

#include "paddock/net/host.h"
#include "worker/network/address.h"

/* Both are arrays of settings as typed, or NULL. */
MUST_CHECK int route_open(const json_t *pin_settings, const json_t *block_settings, struct error *err);
void route_close(void);

/* The pin that names this tenant, else the one for all, else NULL. */
const struct endpoint *route_find_pin(const char *host, const char *tenant, const char *tenant_id);
/* NULL if a name may lead to this address, else the reason why not. */
const char *route_check(const struct address *address);
