#include "worker/inspect/tls.h"

#include "paddock/base/memory.h"
#include "paddock/net/host.h"

#include <openssl/x509v3.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

#define LEAF_SECONDS 86400 /* how long a certificate is reused; it is valid for much longer */

static const unsigned char http1[] = "\x08http/1.1\x08http/1.0";

static struct authority authority;
static EVP_PKEY *leaf_key;
static SSL_CTX *for_clients, *for_origins;
static struct leaf {
    char host[HOST_SIZE];
    X509 *certificate;
    time_t made;
} leaves[512];

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *arg)
{
    return SSL_select_next_proto((unsigned char **)chosen, size, http1, sizeof http1 - 1, offered,
                                 offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* A client that lists no signature algorithms, as BusyBox's does, can only be sent a SHA-1 signature, which
 * OpenSSL refuses by default. That weakens nothing: this session never leaves the host, and carries no
 * secret. */
static int allow_old_client(SSL *tls, int *alert, void *arg)
{
    if (!SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_signature_algorithms, NULL, NULL)) {
        SSL_set_security_level(tls, 0);
        SSL_set1_sigalgs_list(tls, "ECDSA+SHA1");
    }
    return SSL_CLIENT_HELLO_SUCCESS;
}

/* No session is resumed, so nothing of one tenant's connection serves another's. */
static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = must(SSL_CTX_new(method));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

int tls_open(struct authority *given, const char *ca_file, struct error *err)
{
    authority = *given;
    *given = (struct authority){0};
    leaf_key = must(EVP_EC_gen("P-256"));
    for_clients = new_context(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(for_clients, choose_protocol, NULL);
    SSL_CTX_set_client_hello_cb(for_clients, allow_old_client, NULL);
    for_origins = new_context(TLS_client_method());
    SSL_CTX_set_verify(for_origins, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_alpn_protos(for_origins, http1, 1U + http1[0]);
    SSL_CTX_set_default_verify_file(for_origins);
    if (ca_file && !SSL_CTX_load_verify_file(for_origins, ca_file))
        return fail(err, "invalid_request",
                    "--egress-ca-file %s cannot be read, or has no certificate in PEM", ca_file);
    return 0;
}

static X509 *certificate_of(const char *host)
{
    struct leaf *leaf = &leaves[crc32(0, (const Bytef *)host, strlen(host)) % COUNT(leaves)];
    if (!leaf->certificate || strcmp(leaf->host, host) != 0 || labs(time(NULL) - leaf->made) > LEAF_SECONDS) {
        X509_free(leaf->certificate);
        *leaf =
            (struct leaf){.certificate = authority_certify(&authority, host, leaf_key), .made = time(NULL)};
        snprintf(leaf->host, sizeof leaf->host, "%s", host);
    }
    return leaf->certificate;
}

SSL *tls_for_client(const char *host)
{
    SSL *tls = must(SSL_new(for_clients));
    if (!SSL_use_cert_and_key(tls, certificate_of(host), leaf_key, NULL, 1))
        abort();
    SSL_set_accept_state(tls);
    return tls;
}

SSL *tls_for_origin(const char *host)
{
    SSL *tls = must(SSL_new(for_origins));
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (!SSL_set_tlsext_host_name(tls, host) || !SSL_set1_host(tls, host))
        abort();
    SSL_set_connect_state(tls);
    return tls;
}
