/* The two TLS sessions of an inspected connection. */
#pragma once

#include "worker/inspect/authority.h"

#include <openssl/ssl.h>

/* Takes what `authority` holds. Hosts are verified against the system's authorities, and those in `ca_file`,
 * which may be NULL. No file is read afterwards. */
MUST_CHECK int tls_open(struct authority *authority, const char *ca_file, struct error *err);

/* Stands in for `host`, in front of a sandbox's client. */
SSL *tls_for_client(const char *host);
/* Its handshake fails unless the peer proves to be `host`. */
SSL *tls_for_origin(const char *host);
