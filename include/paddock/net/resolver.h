/* Looks up the names of the database, workers and servers without holding up the loop, and remembers each
 * name's last answer. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/memory.h"

#include <stdbool.h>

#define RESOLVER_ADDRESSES_MAX 32 /* of one name; any more are not tried */
#define RESOLVER_NAME_SIZE 256
#define RESOLVER_ADDRESS_SIZE 64

struct resolver_addresses {
    size_t count;
    char items[RESOLVER_ADDRESSES_MAX][RESOLVER_ADDRESS_SIZE];
};

/* Whether it is an IPv4 or IPv6 address, which needs no look-up. */
bool resolver_is_address(const char *name);
/* Blocks. The error's code is "not_found" if the name is known to have no address. */
MUST_CHECK int resolver_look_up(const char *name, struct resolver_addresses *addresses, struct error *err);

struct resolver_wait {
    /* Either argument is NULL. While the name servers fail or are slow, the addresses are the last known. */
    void (*done)(void *arg, const struct resolver_addresses *addresses, const struct error *err);
    void *arg;
    TAILQ_ENTRY(resolver_wait) link;
    struct resolver_name *name;
};

/* Calls `done` once, later, within a few seconds. */
void resolver_ask(struct resolver_wait *wait, const char *name);
void resolver_cancel(struct resolver_wait *wait);
/* It does not wait for look-ups that are under way. */
void resolver_close(void);
