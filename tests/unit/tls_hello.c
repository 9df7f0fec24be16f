/* The server name of hellos that OpenSSL makes, whole, split and damaged. */
/* Links: worker/proxy/hello.c */
#include "tests/unit/tap.h"
#include "worker/proxy/hello.h"

#include <openssl/ssl.h>

struct wire {
    unsigned char data[HELLO_LIMIT];
    size_t size;
};

static struct wire real_hello(const char *name, int version)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    SSL_set_max_proto_version(client, version);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (name)
        SSL_set_tlsext_host_name(client, name);
    SSL_connect(client);
    struct wire wire = {0};
    BIO_read_ex(SSL_get_wbio(client), wire.data, sizeof wire.data, &wire.size);
    SSL_free(client);
    SSL_CTX_free(context);
    return wire;
}

static struct wire in_records(const struct wire *whole, size_t most)
{
    struct wire split = {0};
    for (size_t at = 5; at < whole->size; at += most) {
        size_t size = whole->size - at < most ? whole->size - at : most;
        memcpy(split.data + split.size, (unsigned char[]){22, 3, 1, (uint8_t)(size >> 8), (uint8_t)size}, 5);
        memcpy(split.data + split.size + 5, whole->data + at, size);
        split.size += 5 + size;
    }
    return split;
}

static void test_splits(int version)
{
    struct wire whole = real_hello("A.Test", version);
    for (size_t most = 1; most < 2000; most *= 3) {
        struct wire split = in_records(&whole, most);
        char name[HOST_SIZE];
        size_t waited = 0;
        while (waited < split.size && hello_server_name(split.data, waited, name) == 0)
            waited++;
        ok(waited == split.size && hello_server_name(split.data, split.size, name) == 1 &&
               strcmp(name, "a.test") == 0,
           "version %x in records of %zu: the name comes with the last byte", version, most);
    }
}

static void test_refusals(void)
{
    char name[HOST_SIZE];
    static const char *const names[] = {NULL, "127.0.0.1", " a.test", "ａ.test"};
    for (size_t i = 0; i < 4; i++) {
        struct wire wire = real_hello(names[i], TLS1_3_VERSION);
        is_int(hello_server_name(wire.data, wire.size, name), -1, "the name %s",
               names[i] ? names[i] : "left out");
    }
    is_int(hello_server_name((const unsigned char *)"G", 1, name), -1, "what is not TLS, at its first byte");

    struct wire twice = real_hello("a.test", TLS1_2_VERSION);
    unsigned char *extension = (unsigned char *)memmem(twice.data, twice.size, "a.test", 6) - 9;
    /* Over the extensions that follow: the same one again, then padding to the end. */
    memcpy(extension + 15, extension, 15);
    size_t rest = (size_t)(twice.data + twice.size - extension) - 34;
    memcpy(extension + 30, (unsigned char[]){0, 21, (uint8_t)(rest >> 8), (uint8_t)rest}, 4);
    is_int(hello_server_name(twice.data, twice.size, name), -1, "two names");
    extension[16] = 21;
    is_int(hello_server_name(twice.data, twice.size, name), 1, "the same hello with only one");

    struct wire endless = {.data = {22, 3, 1, 0xff, 0xff, 1}};
    is_int(hello_server_name(endless.data, HELLO_LIMIT, name), -1, "a hello past the limit");
}

int main(void)
{
    test_splits(TLS1_2_VERSION);
    test_splits(TLS1_3_VERSION);
    test_refusals();
    return tap_done();
}
