#include "worker/inspect/authority.h"

#include "paddock/base/id.h"
#include "paddock/base/memory.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define AUTHORITY_DAYS (30 * 365)

static void require(int done)
{
    if (!done) /* only for lack of memory */
        abort();
}

static X509 *begin(const char *name, EVP_PKEY *key, int days)
{
    X509 *certificate = must(X509_new());
    BIGNUM *serial = must(BN_new());
    require(X509_set_version(certificate, X509_VERSION_3) &&
            BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
            BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
            X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
            X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
            X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                       (const unsigned char *)name, -1, -1, 0) &&
            X509_set_pubkey(certificate, key));
    BN_free(serial);
    return certificate;
}

static void extend(X509 *certificate, X509 *issuer, int kind, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = must(X509V3_EXT_conf_nid(NULL, &context, kind, value));
    require(X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

/* Strict verifiers, such as Python's, want both identifiers. */
static X509 *sign(X509 *certificate, X509 *issuer, EVP_PKEY *key)
{
    require(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)));
    extend(certificate, issuer, NID_subject_key_identifier, "hash");
    if (certificate != issuer)
        extend(certificate, issuer, NID_authority_key_identifier, "keyid");
    require(X509_sign(certificate, key, EVP_sha256()));
    return certificate;
}

X509 *authority_certify(const struct authority *authority, const char *host, EVP_PKEY *key)
{
    X509 *certificate = begin("Paddock proxy", key, AUTHORITY_LEAF_DAYS);
    AUTO_FREE char *name = xprintf("DNS:%s", host);
    extend(certificate, authority->certificate, NID_subject_alt_name, name);
    extend(certificate, authority->certificate, NID_basic_constraints, "critical,CA:FALSE");
    extend(certificate, authority->certificate, NID_key_usage, "critical,digitalSignature");
    extend(certificate, authority->certificate, NID_ext_key_usage, "serverAuth");
    return sign(certificate, authority->certificate, authority->key);
}

/* `constraints` and `usage` are the extensions that say what it is for. */
static char *make_self_signed(const char *constraints, const char *usage)
{
    char id[ID_SIZE], *text;
    id_random(id);
    AUTO_FREE char *name = xprintf("Paddock worker %s", id);
    EVP_PKEY *key = must(EVP_EC_gen("P-256"));
    X509 *certificate = begin(name, key, AUTHORITY_DAYS);
    extend(certificate, certificate, NID_basic_constraints, constraints);
    extend(certificate, certificate, NID_key_usage, usage);
    BIO *pem = must(BIO_new(BIO_s_secmem()));
    require(PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) &&
            PEM_write_bio_X509(pem, sign(certificate, certificate, key)) && BIO_write(pem, "", 1) == 1);
    BIO_get_mem_data(pem, &text);
    text = xstrdup(text);
    BIO_free(pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return text;
}

char *authority_make(void)
{
    return make_self_signed("critical,CA:TRUE,pathlen:0", "critical,keyCertSign,cRLSign");
}

char *authority_make_for_serving(void)
{
    return make_self_signed("critical,CA:FALSE", "critical,digitalSignature");
}

int authority_parse(const char *text, struct authority *authority, struct error *err)
{
    BIO *pem = must(BIO_new_mem_buf(text, -1));
    authority->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL);
    authority->certificate = PEM_read_bio_X509(pem, NULL, NULL, NULL);
    BIO_free(pem);
    if (authority->key && authority->certificate)
        return 0;
    authority_clear(authority);
    return fail(err, "internal", "the authority is not a key followed by its certificate");
}

void authority_clear(struct authority *authority)
{
    EVP_PKEY_free(TAKE(authority->key));
    X509_free(TAKE(authority->certificate));
}
