/* A signature is "v1_" and the unpadded base64 of the SHA-256 of PATH:OPERATION:USER:TOKEN[:EXPIRY]. */
#include "server/adapters/e2b/signature.h"

#include "paddock/base/loop.h"
#include "server/adapters/e2b/access.h"

#include <sodium.h>
#include <string.h>

#define PATH_SIZE_MAX 4096
#define USER_SIZE_MAX 256

struct search {
    struct call *call;
    char *before, *after; /* the token */
    char digest[SECRET_HEX_SIZE];
    call_step *next;
    void (*on_found)(struct call *call, json_t *claims, call_step *next);
};

static const struct error invalid = {"unauthenticated", "invalid signature"};

bool e2b_is_signed(const struct call *call)
{
    if (strcmp(call->route->path, "/files") != 0)
        return false;
    json_auto_t *query = e2b_query(call);
    return json_get(query, "signature");
}

static json_t *claims_if_signer(const struct search *search, const char *stored)
{
    char digest[SECRET_HEX_SIZE];
    AUTO_FREE char *token = e2b_token_unstore(stored);
    if (!token)
        return NULL;
    AUTO_FREE char *text = xprintf("%s%s%s", search->before, token, search->after);
    secret_hash(text, digest);
    return secret_equal(digest, search->digest) ? e2b_token_open(E2B_ACCESS_TOKEN, token) : NULL;
}

static void on_tokens(void *arg, const struct error *err, const struct result *result)
{
    struct search *search = arg;
    struct call *call = search->call;
    const json_t *tokens = json_get(result->more, "tokens");
    json_t *next = json_get(result->more, "next");
    json_auto_t *claims = NULL;
    for (size_t i = 0; !claims && call->http && i < json_array_size(tokens); i++)
        claims = claims_if_signer(search, json_string_value(json_array_get(tokens, i)));
    if (!claims && next && call->http) {
        database_call(DATABASE_LANE_SIGNATURES, "e2b_access_list", json_pack("{s:O}", "before", next), NULL,
                      0, on_tokens, search);
        return;
    }
    if (claims)
        search->on_found(call, claims, search->next);
    else
        call_fail(call, err ? err : &invalid);
    call_release(call);
    free(search->before);
    free(search->after);
    free(search);
}

static bool is_text(const json_t *query, const char *name, size_t most)
{
    size_t size = json_string_length(json_get(query, name));
    return size <= most && strlen(json_str(query, name)) == size;
}

static bool read_digest(const char *signature, char digest[SECRET_HEX_SIZE])
{
    unsigned char bytes[crypto_hash_sha256_BYTES];
    size_t size;
    if (strncmp(signature, "v1_", 3) != 0 ||
        sodium_base642bin(bytes, sizeof bytes, signature + 3, strlen(signature + 3), NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL_NO_PADDING) ||
        size != sizeof bytes)
        return false;
    return sodium_bin2hex(digest, SECRET_HEX_SIZE, bytes, size);
}

void e2b_check_signature(struct call *call, const char *scope, call_step *next,
                         void (*on_found)(struct call *call, json_t *claims, call_step *next))
{
    json_auto_t *query = e2b_query(call);
    const char *user = json_str(query, "username"), *expiry = json_str(query, "signature_expiration");
    struct search search = {.call = call, .next = next, .on_found = on_found};
    char *end;
    long long expires_at = strtoll(expiry, &end, 10);
    if (!is_text(query, "path", PATH_SIZE_MAX) || !is_text(query, "username", USER_SIZE_MAX) ||
        strchr(user, ':') || *end || strlen(expiry) > 20 || (scope && !id_valid(scope)) ||
        !read_digest(json_str(query, "signature"), search.digest)) {
        call_fail(call, &invalid);
        return;
    }
    if (*expiry && expires_at < (long long)loop_wall_clock()) {
        call_refuse(call, "unauthenticated", "signature is already expired");
        return;
    }
    search.before = xprintf("%s:%s:%s:", json_str(query, "path"),
                            strcmp(call->route->method, "GET") ? "write" : "read", user);
    search.after = xprintf("%s%s", *expiry ? ":" : "", expiry);
    http_watch(call->http);
    call_hold(call);
    database_call(DATABASE_LANE_SIGNATURES, "e2b_access_list", json_pack("{s:s*}", "scope", scope), NULL, 0,
                  on_tokens, memcpy(xcalloc(sizeof search), &search, sizeof search));
}
