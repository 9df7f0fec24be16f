#include "server/webhooks/attempt.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/secret.h"
#include "paddock/http/easy.h"
#include "paddock/http/multi.h"
#include "paddock/net/address_guard.h"
#include "paddock/net/lookup.h"
#include "server/webhooks/webhook_secret.h"
#include "server/webhooks/webhook_url.h"

#include <string.h>

#define KEPT_CONNECTIONS 256
#define REUSE_SECONDS 30
#define ANSWER_MAX (16 * KIB)

struct attempt {
    char *url, *body;
    struct curl_slist *headers, *connect_to, *resolve;
    struct address addresses[ADDRESS_GUARD_CHOSEN]; /* the only ones that may be dialled */
    size_t count, received;
    int port;
    struct lookup *lookup;
    CURL *easy;
    struct timer *end;
    const char *error; /* what it ends with when that timer fires */
    double began;
    void (*done)(void *arg, const struct attempt_outcome *outcome);
    void *arg;
};

static struct http_multi *multi;
static const char *authorities;

void attempt_cancel(struct attempt *attempt)
{
    lookup_cancel(attempt->lookup);
    if (attempt->easy) {
        http_multi_remove(multi, attempt->easy);
        curl_easy_cleanup(attempt->easy);
    }
    curl_slist_free_all(attempt->headers);
    curl_slist_free_all(attempt->connect_to);
    curl_slist_free_all(attempt->resolve);
    timer_free(attempt->end);
    free(attempt->url);
    free(attempt->body);
    free(attempt);
}

/* If a status came, it decides the outcome, even if the rest of the answer failed or timed out. */
static void finish(void *arg)
{
    struct attempt *attempt = arg, ended = *attempt;
    struct attempt_outcome outcome = {.error = attempt->error, .seconds = loop_now() - attempt->began};
    curl_off_t retry_after = 0;
    if (attempt->easy) {
        curl_easy_getinfo(attempt->easy, CURLINFO_RESPONSE_CODE, &outcome.status);
        curl_easy_getinfo(attempt->easy, CURLINFO_RETRY_AFTER, &retry_after);
    }
    outcome.retry_after = (double)retry_after;
    if (outcome.status < 200)
        outcome.status = 0;
    else
        outcome.error = outcome.status < 300 ? NULL : outcome.status < 400 ? "redirect" : "bad_status";
    attempt_cancel(attempt);
    ended.done(ended.arg, &outcome);
}

static void give_up(struct attempt *attempt, const char *error)
{
    attempt->error = error;
    timer_set(attempt->end, 0);
}

static void on_transferred(void *arg, CURLcode result)
{
    struct attempt *attempt = arg;
    bool tls = result == CURLE_SSL_CONNECT_ERROR || result == CURLE_PEER_FAILED_VERIFICATION ||
               result == CURLE_SSL_CACERT_BADFILE;
    attempt->error = tls ? "tls_failed" : result == CURLE_COULDNT_CONNECT ? "connect_failed" : "no_answer";
    finish(attempt);
}

static size_t discard(char *data, size_t one, size_t size, void *arg)
{
    struct attempt *attempt = arg;
    attempt->received += size;
    return attempt->received > ANSWER_MAX ? 0 : size;
}

/* A second guard: libcurl gets a socket only for an address that has passed the first. */
static curl_socket_t open_socket(void *arg, curlsocktype purpose, struct curl_sockaddr *peer)
{
    const struct attempt *attempt = arg;
    struct sockaddr_storage allowed;
    for (size_t i = 0; i < attempt->count; i++)
        if (address_to_socket(&attempt->addresses[i], attempt->port, &allowed) == peer->addrlen &&
            !memcmp(&allowed, &peer->addr, peer->addrlen))
            return socket(peer->family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return CURL_SOCKET_BAD;
}

/* libcurl caches addresses and connections by host name. But a name may have other addresses for another
 * tenant, or a moment later. So libcurl is told to connect to a made-up name: a hash of these addresses. */
static void aim(struct attempt *attempt)
{
    char list[ADDRESS_GUARD_CHOSEN * (ADDRESS_TEXT_SIZE + 3)], text[ADDRESS_TEXT_SIZE], hash[SECRET_HEX_SIZE];
    size_t used = 0;
    for (size_t i = 0; i < attempt->count; i++) {
        address_print(&attempt->addresses[i], text);
        used += snprintf(list + used, sizeof list - used, strchr(text, ':') ? ",[%s]" : ",%s", text);
    }
    secret_hash(list, hash);
    AUTO_FREE char *name = xprintf("%.40s.invalid:%d", hash, attempt->port),
                   *entry = xprintf("%s:%s", name, list + 1);
    attempt->connect_to = http_easy_add_header(NULL, "::", name);
    attempt->resolve = http_easy_add_header(NULL, "+", entry); /* with a plus, it expires */
    curl_easy_setopt(attempt->easy, CURLOPT_CONNECT_TO, attempt->connect_to);
    curl_easy_setopt(attempt->easy, CURLOPT_RESOLVE, attempt->resolve);
    curl_easy_setopt(attempt->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(attempt->easy, CURLOPT_OPENSOCKETDATA, attempt);
}

static void post(struct attempt *attempt)
{
    CURL *easy = attempt->easy = must(curl_easy_init());
    http_easy_configure(easy, &(struct http_easy_options){.url = attempt->url,
                                                          .ca_file = authorities,
                                                          .reuse_seconds = REUSE_SECONDS});
    aim(attempt);
    http_easy_set_body(easy, attempt->body, strlen(attempt->body));
    /* With a folder of authorities, libcurl would parse all of them for each connection, on the loop. */
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, attempt->headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, discard);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, attempt);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, attempt);
    http_multi_add(multi, easy);
}

static void on_addresses(void *arg, const struct lookup_answer *answer)
{
    struct attempt *attempt = arg;
    struct address refused;
    attempt->lookup = NULL;
    const char *error = address_guard_choose(answer, attempt->addresses, &attempt->count, &refused);
    if (error)
        give_up(attempt, error);
    else
        post(attempt);
}

static int sign(struct attempt *attempt, const struct attempt_order *order, struct error *err)
{
    AUTO_FREE char *secret = webhook_secret_open(order->tenant_id, order->webhook_id, order->sealed, err);
    if (!secret)
        return -1;
    const char *id = json_str(order->event, "id");
    AUTO_FREE char *timestamp = xprintf("%lld", (long long)loop_wall_clock());
    AUTO_FREE char *signature = webhook_secret_sign(secret, id, timestamp, attempt->body);
    const char *const lines[][2] = {{"webhook-id: ", id},
                                    {"webhook-timestamp: ", timestamp},
                                    {"webhook-signature: ", signature},
                                    {"Content-Type: ", "application/json"},
                                    {"User-Agent: ", "Paddock"},
                                    {"Expect:", ""}};
    for (size_t i = 0; i < COUNT(lines); i++)
        attempt->headers = http_easy_add_header(attempt->headers, lines[i][0], lines[i][1]);
    return 0;
}

/* As in the proxy, a pin that was made through the API beats one of the settings. */
static void find_addresses(struct attempt *attempt, const struct attempt_order *order, const char *host)
{
    struct endpoint given = {.port = (int)json_int(order->pin, "port")};
    const struct endpoint *pin = address_parse(json_str(order->pin, "address"), &given.address)
                                     ? &given
                                     : address_guard_find_pin(host, order->tenant, order->tenant_id);
    if (pin) {
        attempt->addresses[attempt->count++] = pin->address;
        attempt->port = pin->port ? pin->port : attempt->port;
        post(attempt);
    } else if (address_guard_check_name(host)) {
        give_up(attempt, address_guard_check_name(host));
    } else {
        attempt->lookup = lookup_start(host, "webhooks", on_addresses, attempt);
    }
}

struct attempt *attempt_start(const struct attempt_order *order, double seconds,
                              void (*done)(void *arg, const struct attempt_outcome *outcome), void *arg)
{
    struct attempt *attempt = xcalloc(sizeof *attempt);
    struct webhook_url url;
    struct error err;
    *attempt = (struct attempt){.url = webhook_url_parse(order->url, &url, &err),
                                .body = json_print(order->event),
                                .end = timer_new(finish, attempt),
                                .error = "timed_out",
                                .began = loop_now(),
                                .done = done,
                                .arg = arg};
    timer_set(attempt->end, seconds);
    if (!attempt->url || sign(attempt, order, &err)) {
        log_fields("error", json_pack("{s:s}", "webhook_id", order->webhook_id), "deliver an event: %s",
                   err.detail);
        give_up(attempt, "internal");
    } else {
        attempt->port = url.port;
        find_addresses(attempt, order, url.host);
    }
    return attempt;
}

void attempt_open(const char *ca_file)
{
    authorities = ca_file;
    multi = http_multi_new(KEPT_CONNECTIONS, on_transferred);
}

void attempt_close(void)
{
    http_multi_free(TAKE(multi));
}
