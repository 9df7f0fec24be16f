#include "paddock/net/certificate.h"

#include <sodium/utils.h>
#include <stdlib.h>

void certificate_digest(const X509 *certificate, char hex[CERTIFICATE_DIGEST_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (!X509_digest(certificate, EVP_sha256(), digest, NULL)) /* only for lack of memory */
        abort();
    sodium_bin2hex(hex, CERTIFICATE_DIGEST_SIZE, digest, sizeof digest);
}
