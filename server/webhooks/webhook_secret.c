#include "server/webhooks/webhook_secret.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/stored_secret.h"

#include <sodium.h>
#include <string.h>

#define PREFIX "whsec_"
#define SEALED_AS                                                                                            \
    "webhook:%s" /* no tenant's secret has a colon in its name; `paddock rotate` knows this too */

static char *encode(const char *prefix, const unsigned char *bytes, size_t size)
{
    json_auto_t *text = json_base64(bytes, size);
    return xprintf("%s%s", prefix, json_string_value(text));
}

char *webhook_secret_new(void)
{
    unsigned char key[crypto_auth_hmacsha256_KEYBYTES];
    crypto_auth_hmacsha256_keygen(key);
    return encode(PREFIX, key, sizeof key);
}

char *webhook_secret_seal(const char *tenant_id, const char *webhook_id, const char *secret)
{
    AUTO_FREE char *name = xprintf(SEALED_AS, webhook_id);
    return stored_secret_seal(&(struct stored_secret){tenant_id, "", name}, secret);
}

char *webhook_secret_open(const char *tenant_id, const char *webhook_id, const char *sealed,
                          struct error *err)
{
    AUTO_FREE char *name = xprintf(SEALED_AS, webhook_id);
    return stored_secret_open(&(struct stored_secret){tenant_id, "", name}, sealed, err);
}

char *webhook_secret_sign(const char *secret, const char *message_id, const char *timestamp, const char *body)
{
    unsigned char mac[crypto_auth_hmacsha256_BYTES];
    size_t size;
    json_auto_t *text = json_string(secret + strlen(PREFIX));
    AUTO_FREE unsigned char *key = must(json_unbase64(text, &size));
    AUTO_FREE char *content = xprintf("%s.%s.%s", message_id, timestamp, body);
    crypto_auth_hmacsha256(mac, (unsigned char *)content, strlen(content), key);
    return encode("v1,", mac, sizeof mac);
}
