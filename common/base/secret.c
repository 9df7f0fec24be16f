#include "paddock/base/secret.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <sodium.h>
#include <string.h>

#define KEY_BYTES 32
#define NONCE_BYTES crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_BYTES crypto_aead_xchacha20poly1305_ietf_ABYTES

static unsigned char mac_key[KEY_BYTES], seal_key[KEY_BYTES];

void secret_random_hex(char hex[SECRET_HEX_SIZE])
{
    unsigned char bytes[KEY_BYTES];
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(hex, SECRET_HEX_SIZE, bytes, sizeof bytes);
}

void secret_new_key(char key[SECRET_KEY_SIZE])
{
    secret_random_hex(stpcpy(key, "pk_"));
}

void secret_hash(const char *key, char hash[SECRET_HEX_SIZE])
{
    unsigned char bytes[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(bytes, (const unsigned char *)key, strlen(key));
    sodium_bin2hex(hash, SECRET_HEX_SIZE, bytes, sizeof bytes);
}

bool secret_equal(const char *a, const char *b)
{
    return a && b && *a && strlen(a) == strlen(b) && !sodium_memcmp(a, b, strlen(a));
}

int secret_use_sealing_key(const char *hex, struct error *err)
{
    unsigned char master[KEY_BYTES];
    size_t size;
    if (sodium_init() < 0)
        return fail(err, "internal", "libsodium did not start");
    if (!hex || sodium_hex2bin(master, sizeof master, hex, strlen(hex), NULL, &size, NULL) ||
        size != KEY_BYTES)
        return fail(err, "invalid_request",
                    "PADDOCK_SEALING_KEY must be the 64 hex digits that `paddock init` made");
    crypto_kdf_derive_from_key(mac_key, KEY_BYTES, 1, "paddock.", master);
    crypto_kdf_derive_from_key(seal_key, KEY_BYTES, 2, "paddock.", master);
    return 0;
}

void secret_mac(const char *purpose, const void *data, size_t size, char mac[SECRET_HEX_SIZE])
{
    crypto_generichash_state state;
    unsigned char bytes[KEY_BYTES];
    crypto_generichash_init(&state, mac_key, KEY_BYTES, sizeof bytes);
    crypto_generichash_update(&state, (const unsigned char *)purpose, strlen(purpose) + 1);
    crypto_generichash_update(&state, data, size);
    crypto_generichash_final(&state, bytes, sizeof bytes);
    sodium_bin2hex(mac, SECRET_HEX_SIZE, bytes, sizeof bytes);
}

char *secret_seal(const char *context, const char *text)
{
    size_t size = NONCE_BYTES + strlen(text) + TAG_BYTES;
    AUTO_FREE unsigned char *box = xcalloc(size);
    randombytes_buf(box, NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(box + NONCE_BYTES, NULL, (const unsigned char *)text,
                                               strlen(text), (const unsigned char *)context, strlen(context),
                                               NULL, box, seal_key);
    json_auto_t *sealed = json_base64(box, size);
    return xstrdup(json_string_value(sealed));
}

char *secret_open(const char *context, const char *sealed, struct error *err)
{
    size_t size = 0;
    json_auto_t *string = json_string(sealed);
    AUTO_FREE unsigned char *box = json_unbase64(string, &size);
    AUTO_FREE char *text = xcalloc(size);
    if (!box || size < NONCE_BYTES + TAG_BYTES ||
        crypto_aead_xchacha20poly1305_ietf_decrypt((unsigned char *)text, NULL, NULL, box + NONCE_BYTES,
                                                   size - NONCE_BYTES, (const unsigned char *)context,
                                                   strlen(context), box, seal_key)) {
        fail(err, "internal",
             "a sealed value does not open; PADDOCK_SEALING_KEY is not the key that sealed it");
        return NULL;
    }
    return TAKE(text);
}
