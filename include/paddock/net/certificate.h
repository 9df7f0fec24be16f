/* Names a TLS certificate by its digest, so that a peer can be recognized with no authority. */
#pragma once

#include <openssl/x509.h>

#define CERTIFICATE_DIGEST_SIZE (2 * SHA256_DIGEST_LENGTH + 1)

/* Its SHA-256 fingerprint, in lower-case hex. */
void certificate_digest(const X509 *certificate, char hex[CERTIFICATE_DIGEST_SIZE]);
