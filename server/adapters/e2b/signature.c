/* A signature is "v1_" and the unpadded base64 of the SHA-256 of PATH:OPERATION:USER:TOKEN[:EXPIRY]. */
#include "server/adapters/e2b/signature.h"

#include "paddock/base/loop.h"
#include "server/adapters/e2b/access.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define PATH_SIZE_MAX 4096
#define USER_SIZE_MAX 256
#define SEARCHES_MAX 256
#define TIME_SHARE 0.1
#define SAVED_SECONDS 10    /* unused time is saved up, for at most this long */
#define QUERY_SECONDS 0.001 /* what a page is taken to cost before its tokens are tried */

struct search {
    TAILQ_ENTRY(search) link;
    struct timer *turn;
    json_t *page; /* the request for its next page */
    struct call *call;
    char *before, *after; /* the signed text on each side of the token */
    char digest[SECRET_HEX_SIZE];
    call_step *next;
    void (*on_found)(struct call *call, json_t *claims, call_step *next);
};

static const struct error invalid = {"unauthenticated", "invalid signature"};
static const struct error crowded = {"rate_limited",
                                     "Too many signed URLs are being checked. Try again shortly."};

static TAILQ_HEAD(, search) searches = TAILQ_HEAD_INITIALIZER(searches); /* the first has the turn */
static size_t search_count;
static double paid_until; /* no page is tried before then */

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

static void end_search(struct search *search, json_t *claims, const struct error *err)
{
    if (claims)
        search->on_found(search->call, claims, search->next);
    else
        call_fail(search->call, err ? err : &invalid);
    call_release(search->call);
    timer_free(search->turn);
    json_decref(search->page);
    free(search->before);
    free(search->after);
    free(search);
}

static json_t *claims_in_page(const struct search *search, const struct result *result)
{
    const json_t *tokens = json_get(result->more, "tokens");
    json_t *claims = NULL;
    for (size_t i = 0; !claims && search->call->http && i < json_array_size(tokens); i++)
        claims = claims_if_signer(search, json_string_value(json_array_get(tokens, i)));
    return claims;
}

static void on_sandboxes_tokens(void *search, const struct error *err, const struct result *result)
{
    json_auto_t *claims = claims_in_page(search, result);
    end_search(search, claims, err);
}

/* Searches of all tokens ------------------------------------------------------------------------------- */

static void schedule_page(void)
{
    struct search *first = TAILQ_FIRST(&searches);
    if (first)
        timer_set(first->turn, fmax(0, paid_until - loop_now()));
}

static void on_page(void *arg, const struct error *err, const struct result *result)
{
    struct search *search = arg;
    double began = loop_now();
    json_t *next = json_get(result->more, "next");
    json_auto_t *claims = claims_in_page(search, result);
    paid_until = fmax(paid_until, began - SAVED_SECONDS) + (loop_now() - began + QUERY_SECONDS) / TIME_SHARE;
    TAILQ_REMOVE(&searches, search, link);
    bool goes_on = !claims && next && search->call->http;
    if (goes_on) {
        json_object_set(search->page, "before", next);
        TAILQ_INSERT_TAIL(&searches, search, link);
    }
    search_count -= !goes_on;
    schedule_page();
    if (!goes_on)
        end_search(search, claims, err);
}

static void ask_for_page(void *arg)
{
    struct search *search = arg;
    database_call(DATABASE_LANE_SIGNATURES, "e2b_access_list", json_copy(search->page), NULL, 0, on_page,
                  search);
}

/* Anybody can ask for this, with no key. So searches take turns, a page at a time, and together get only a
 * share of the server's time. */
static void search_all(struct search *search)
{
    if (search_count == SEARCHES_MAX) {
        end_search(search, NULL, &crowded);
        return;
    }
    search->page = json_object();
    search->turn = timer_new(ask_for_page, search);
    TAILQ_INSERT_TAIL(&searches, search, link);
    if (!search_count++)
        schedule_page();
}

/* The request ------------------------------------------------------------------------------------------- */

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
    struct search *kept = memcpy(xcalloc(sizeof search), &search, sizeof search);
    if (scope)
        database_call(DATABASE_LANE_STRANGERS, "e2b_access_list", json_pack("{s:s}", "scope", scope), NULL, 0,
                      on_sandboxes_tokens, kept);
    else
        search_all(kept);
}
