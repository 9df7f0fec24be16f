/* Looks up the names of the database, workers and servers without holding up the loop, and remembers each
 * name's last answer. */
#pragma once

#include "paddock/base/memory.h"
#include "paddock/net/database_host.h"

struct resolver_wait {
    /* Either argument is NULL. While the name servers fail or are slow, the addresses are the last known. */
    void (*done)(void *arg, const struct database_addresses *addresses, const struct error *err);
    void *arg;
    TAILQ_ENTRY(resolver_wait) link;
    struct resolver_name *name;
};

/* Calls `done` once, later, within a few seconds. */
void resolver_ask(struct resolver_wait *wait, const char *name);
void resolver_cancel(struct resolver_wait *wait);
/* It does not wait for look-ups that are under way. */
void resolver_close(void);
