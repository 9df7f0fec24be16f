/* The worker's certificate authority, which its sandboxes trust. Its key stays outside them. */
#pragma once

#include "paddock/base/error.h"

#include <openssl/x509.h>

struct authority {
    EVP_PKEY *key;
    X509 *certificate;
};

/* A new one, in PEM: its key, and then its certificate. To be freed. */
char *authority_make(void);
/* The same, but not an authority: it is for serving TLS to a peer that knows its digest. */
char *authority_make_for_serving(void);
MUST_CHECK int authority_parse(const char *text, struct authority *authority, struct error *err);
void authority_clear(struct authority *authority);
/* A certificate for `host` and `key`. It is good for AUTHORITY_LEAF_DAYS. */
X509 *authority_certify(const struct authority *authority, const char *host, EVP_PKEY *key);

#define AUTHORITY_LEAF_DAYS 30
