/* The rule that a connection which leaves this host uses TLS, unless the operator waives it. */
#pragma once

#include <stdbool.h>

/* The waiver: --allow-plaintext. */
extern bool plaintext_allowed;

/* Whether the host, a name or an address, is this machine's loopback. */
bool plaintext_is_loopback(const char *host);
bool plaintext_url_is_loopback(const char *url);
/* Whether the URL is https://, or names loopback, or the waiver was given. */
bool plaintext_permits_url(const char *url);
