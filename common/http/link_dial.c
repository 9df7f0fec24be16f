/* Makes a link. libcurl cannot hand an upgraded connection to the loop, so this connects with libevent. */
#include "common/http/link_private.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/http/easy.h"
#include "paddock/http/link_server.h"
#include "paddock/http/upgrade_client.h"
#include "paddock/net/certificate.h"
#include "paddock/net/plaintext.h"
#include "paddock/net/resolver.h"
#include "paddock/net/tcp.h"
#include "paddock/protocol/version.h"

#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

#define CONNECT_SECONDS 3
#define HANDSHAKE_SECONDS 10
#define PROBLEM_MAX (8 * KIB)

struct dial {
    TAILQ_ENTRY(dial) link;
    struct evhttp_uri *url;
    bool permitted;
    struct curl_slist *headers;
    char host[RESOLVER_NAME_SIZE];
    struct resolver_wait wait;
    struct resolver_addresses addresses; /* the host's; an empty one if the host is an address */
    size_t tried;                        /* of those */
    struct bufferevent *connection;
    struct upgrade_answer answer;
    bool answered;
    struct timer *start;
    struct http_reply failure;
    link_dialled *done;
    void *arg;
};

static TAILQ_HEAD(, dial) dials = TAILQ_HEAD_INITIALIZER(dials);
static SSL_CTX *tls, *tls_by_digest;
static bool has_authorities;

/* Takes the place of checking the chain. The handshake still proves that the peer has the certificate's key.
 */
static int check_digest(X509_STORE_CTX *store, void *arg)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    char shown[CERTIFICATE_DIGEST_SIZE];
    certificate_digest(X509_STORE_CTX_get0_cert(store), shown);
    if (!strcmp(shown, SSL_get_app_data(session)))
        return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_APPLICATION_VERIFICATION);
    return 0;
}

static SSL_CTX *new_context(int oldest_version)
{
    SSL_CTX *context = must(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF); /* the frames inside say whether all came */
    SSL_CTX_set_min_proto_version(context, oldest_version);
    return context;
}

int link_dial_open(const char *ca_file, struct error *err)
{
    tls = new_context(TLS1_2_VERSION);
    /* The session borrows its digest from the dial, which is freed after the handshake. That is safe only
     * because TLS 1.3 never renegotiates. */
    tls_by_digest = new_context(TLS1_3_VERSION);
    SSL_CTX_set_cert_verify_callback(tls_by_digest, check_digest, NULL);
    has_authorities = ca_file;
    if (ca_file && !SSL_CTX_load_verify_locations(tls, ca_file, NULL))
        return fail(err, "invalid_request", "--ca-file does not hold PEM certificates");
    return 0;
}

static void conclude(struct dial *dial, struct bufferevent *link)
{
    TAILQ_REMOVE(&dials, dial, link);
    resolver_cancel(&dial->wait);
    if (dial->connection)
        bufferevent_free(dial->connection);
    dial->done(dial->arg, link, link ? NULL : &dial->failure);
    if (dial->url)
        evhttp_uri_free(dial->url);
    curl_slist_free_all(dial->headers);
    timer_free(dial->start);
    free(dial);
}

static void give_up(struct dial *dial, const char *why)
{
    fail(&dial->failure.error, "unreachable", "%s", why);
    conclude(dial, NULL);
}

void link_dial_close(void)
{
    while (!TAILQ_EMPTY(&dials))
        give_up(TAILQ_FIRST(&dials), "this program is stopping");
    SSL_CTX_free(TAKE(tls));
    SSL_CTX_free(TAKE(tls_by_digest));
}

static void take_refusal(struct dial *dial)
{
    struct evbuffer *in = bufferevent_get_input(dial->connection);
    json_auto_t *problem = json_loadb((char *)evbuffer_pullup(in, -1), evbuffer_get_length(in), 0, NULL);
    dial->failure.declined = true;
    if (json_text(problem, "code")) {
        dial->failure.protocol = dial->answer.protocol;
        fail(&dial->failure.error, json_str(problem, "code"), "%s", json_str(problem, "detail"));
    } else {
        fail(&dial->failure.error, "unreachable", "it answered with status %d", dial->answer.status);
    }
    conclude(dial, NULL);
}

static void on_read(struct bufferevent *connection, void *arg)
{
    struct dial *dial = arg;
    struct evbuffer *in = bufferevent_get_input(connection);
    if (!dial->answered && !(dial->answered = upgrade_client_read(in, &dial->answer)))
        return;
    if (dial->answer.status != UPGRADE_CLIENT_ACCEPTED) {
        if (evbuffer_get_length(in) >= dial->answer.body_size || dial->answer.body_size > PROBLEM_MAX)
            take_refusal(dial);
    } else if (protocol_differs(dial->answer.protocol)) {
        dial->failure.protocol = dial->answer.protocol;
        give_up(dial, "it speaks another version");
    } else {
        bufferevent_setcb(connection, NULL, NULL, NULL, NULL);
        bufferevent_set_timeouts(connection, NULL, NULL);
        tcp_limit_stalls(bufferevent_getfd(connection), LINK_STALL_SECONDS);
        conclude(dial, TAKE(dial->connection));
    }
}

static void on_event(struct bufferevent *connection, short what, void *arg)
{
    struct dial *dial = arg;
    if (what & BEV_EVENT_CONNECTED) {
        struct timeval patience = {.tv_sec = HANDSHAKE_SECONDS};
        tcp_tune(bufferevent_getfd(connection));
        bufferevent_set_timeouts(connection, &patience, &patience);
        return;
    }
    const SSL *session = bufferevent_openssl_get_ssl(connection);
    long verdict = session ? SSL_get_verify_result(session) : X509_V_OK;
    ERR_clear_error();
    if (verdict == X509_V_ERR_APPLICATION_VERIFICATION)
        fail(&dial->failure.error, "unreachable", "its certificate is not the one that it announced");
    else if (verdict != X509_V_OK)
        fail(&dial->failure.error, "unreachable", "its certificate was refused: %s; check it, and --ca-file",
             X509_verify_cert_error_string(verdict));
    else if (!*dial->failure.error.code)
        fail(&dial->failure.error, "unreachable", "%s",
             what & BEV_EVENT_TIMEOUT ? "it does not answer" : "the connection failed");
    bufferevent_free(TAKE(dial->connection));
    if (dial->tried < dial->addresses.count)
        timer_set(dial->start, 0);
    else
        conclude(dial, NULL);
}

static SSL *new_session(const struct dial *dial)
{
    const char *host = dial->host, *digest = evhttp_uri_get_fragment(dial->url);
    if (digest) {
        SSL *session = must(SSL_new(tls_by_digest));
        if (!SSL_set_app_data(session, digest)) /* only for lack of memory */
            abort();
        return session;
    }
    if (!has_authorities) /* the system's take a while to read, and many installations never need them */
        has_authorities = SSL_CTX_set_default_verify_paths(tls);
    SSL *session = must(SSL_new(tls));
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host)) {
        SSL_set1_host(session, host);
        SSL_set_tlsext_host_name(session, host);
    }
    return session;
}

static struct bufferevent *new_connection(const struct dial *dial, bool secure)
{
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    return must(secure ? bufferevent_openssl_socket_new(loop, -1, new_session(dial),
                                                        BUFFEREVENT_SSL_CONNECTING, options)
                       : bufferevent_socket_new(loop, -1, options));
}

static void try_address(struct dial *dial)
{
    const char *address = dial->addresses.items[dial->tried++], *host = dial->host;
    bool secure = !strcasecmp(evhttp_uri_get_scheme(dial->url), "https");
    int usual = secure ? 443 : 80, port = evhttp_uri_get_port(dial->url);
    AUTO_FREE char *authority = port > 0 ? xprintf("%s:%d", evhttp_uri_get_host(dial->url), port)
                                         : xstrdup(evhttp_uri_get_host(dial->url));
    AUTO_FREE char *path = xprintf("%s" LINK_PATH, evhttp_uri_get_path(dial->url));
    struct timeval patience = {.tv_sec = secure ? HANDSHAKE_SECONDS : CONNECT_SECONDS};
    dial->answered = false;
    dial->connection = new_connection(dial, secure);
    bufferevent_setcb(dial->connection, on_read, NULL, on_event, dial);
    bufferevent_set_timeouts(dial->connection, &patience, &patience);
    bufferevent_set_max_single_write(dial->connection, 512 * KIB);
    bufferevent_enable(dial->connection, EV_READ | EV_WRITE);
    upgrade_client_write(bufferevent_get_output(dial->connection),
                         &(struct upgrade_request){authority, path, LINK_PROTOCOL, dial->headers});
    /* It is given an address, so it looks nothing up. */
    if (bufferevent_socket_connect_hostname(dial->connection, NULL, AF_UNSPEC, *address ? address : host,
                                            port > 0 ? port : usual))
        on_event(dial->connection, BEV_EVENT_ERROR, dial);
}

static void on_addresses(void *arg, const struct resolver_addresses *addresses, const struct error *err)
{
    struct dial *dial = arg;
    if (err) {
        give_up(dial, "its name does not resolve");
        return;
    }
    dial->addresses = *addresses;
    try_address(dial);
}

static void start(void *arg)
{
    struct dial *dial = arg;
    if (!tls)
        give_up(dial, "this program is stopping");
    else if (!*dial->host)
        give_up(dial, "its URL is not valid");
    else if (!dial->permitted)
        give_up(dial, "off loopback its URL must be https://, unless --allow-plaintext");
    else if (dial->tried)
        try_address(dial);
    else if (resolver_is_address(dial->host))
        on_addresses(dial, &(struct resolver_addresses){.count = 1}, NULL);
    else
        resolver_ask(&dial->wait, dial->host);
}

void link_dial(const struct link_peer *peer, link_dialled *done, void *arg)
{
    struct dial *dial = xcalloc(sizeof *dial);
    *dial = (struct dial){.url = evhttp_uri_parse(peer->url),
                          .permitted = plaintext_permits_url(peer->url),
                          .headers = http_easy_add_header(NULL, "Authorization: Bearer ", peer->token),
                          .wait = {.done = on_addresses, .arg = dial},
                          .start = timer_new(start, dial),
                          .done = done,
                          .arg = arg};
    dial->headers = http_easy_add_header(dial->headers, PROTOCOL_HEADER ": ", PROTOCOL_VERSION_TEXT);
    const char *host = dial->url && evhttp_uri_get_scheme(dial->url) ? evhttp_uri_get_host(dial->url) : NULL;
    if (host) {
        host += *host == '[';
        snprintf(dial->host, sizeof dial->host, "%.*s", (int)strcspn(host, "]"), host);
    }
    TAILQ_INSERT_TAIL(&dials, dial, link);
    timer_set(dial->start, 0);
}
