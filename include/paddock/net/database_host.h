/* The hosts of a libpq URL, and connections to one address of one of them.
 *
 * libpq would walk the hosts itself. But it blocks while it looks up a name, and when one address of a name
 * is a standby, it skips that name's other addresses. */
#pragma once

#include "paddock/net/resolver.h"

#include <libpq-fe.h>
#include <stdbool.h>

#define DATABASE_HOSTS_MAX 32

/* Each member is empty if the URL does not give it. A name may also be an address, or a socket's folder. */
struct database_host {
    char name[RESOLVER_NAME_SIZE], address[RESOLVER_ADDRESS_SIZE], port[16];
};

struct database_hosts {
    size_t count;
    struct database_host items[DATABASE_HOSTS_MAX];
};

/* There is always at least one. */
MUST_CHECK int database_host_list(const PQconninfoOption *options, struct database_hosts *hosts,
                                  struct error *err);
/* If the host needs no look-up, gives the one address to connect with, which may be empty. */
bool database_host_is_known(const struct database_host *host, struct resolver_addresses *addresses);

/* `connect` is PQconnectdbParams or PQconnectStartParams. `defaults` are keywords and values in turn, ending
 * with NULL, which the URL overrides. A certificate is checked against the host's name, not the address. */
PGconn *database_host_connect(const char *url, const struct database_host *host, const char *address,
                              const char *const *defaults, __typeof__(PQconnectdbParams) *connect);
/* Adds why an attempt failed to the reasons that `err` has for those before it. */
void database_host_note_failure(struct error *err, const char *why);
