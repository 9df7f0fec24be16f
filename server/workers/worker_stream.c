/* libcurl cannot hand an upgraded connection to the loop, so this connects with libevent. */
#include "server/workers/worker_stream.h"

#include "paddock/base/loop.h"
#include "paddock/http/easy.h"
#include "paddock/http/upgrade_client.h"
#include "paddock/net/plaintext.h"
#include "paddock/net/tcp.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/version.h"
#include "server/call/access_watch.h"
#include "server/database/resolver.h"
#include "server/workers/worker_call.h"

#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <openssl/ssl.h>
#include <string.h>

#define HANDSHAKE_SECONDS 10

struct opening {
    struct call *call;
    struct evhttp_uri *url;
    char token[SECRET_HEX_SIZE];
    json_t *first_frame;
    struct database_host host;
    struct resolver_wait wait;
    struct database_addresses addresses; /* the host's */
    size_t tried;                        /* of those */
    struct bufferevent *stream;
    struct timer *retry;
    double give_up;
    void (*next)(struct call *call, struct bufferevent *stream);
};

static SSL_CTX *tls;

int worker_stream_prepare(const char *ca_file, struct error *err)
{
    tls = must(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF); /* the frames inside say whether all came */
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    if (ca_file ? !SSL_CTX_load_verify_locations(tls, ca_file, NULL) : !SSL_CTX_set_default_verify_paths(tls))
        return fail(err, "invalid_request", "--ca-file does not hold PEM certificates");
    return 0;
}

void worker_stream_close(void)
{
    SSL_CTX_free(TAKE(tls));
}

static void opening_free(struct opening *opening)
{
    if (opening->stream)
        bufferevent_free(opening->stream);
    if (opening->url)
        evhttp_uri_free(opening->url);
    timer_free(opening->retry);
    json_decref(opening->first_frame);
    call_release(opening->call);
    free(opening);
}

/* Nothing has been asked of the sandbox yet, so trying again is safe. */
static void give_up_or_retry(struct opening *opening)
{
    const SSL *session = opening->stream ? bufferevent_openssl_get_ssl(opening->stream) : NULL;
    long verdict = session ? SSL_get_verify_result(session) : X509_V_OK;
    if (opening->stream)
        bufferevent_free(TAKE(opening->stream));
    bool has_untried = opening->tried < opening->addresses.count;
    if ((has_untried || loop_now() < opening->give_up) && opening->call->state != CALL_GONE) {
        timer_set(opening->retry, has_untried ? 0 : WORKER_RETRY_SECONDS);
        return;
    }
    struct error err = {"worker_unavailable", "The scope's worker cannot be reached. Try again shortly."};
    if (verdict != X509_V_OK)
        fail(&err, "worker_unavailable",
             "The certificate of the scope's worker was refused (%s). Check it, and the server's --ca-file.",
             X509_verify_cert_error_string(verdict));
    call_fail(opening->call, &err);
    opening_free(opening);
}

static void on_head(struct bufferevent *stream, void *arg)
{
    struct opening *opening = arg;
    struct upgrade_answer answer;
    int taken = upgrade_client_read(bufferevent_get_input(stream), &answer);
    if (!taken)
        return;
    if (taken < 0 || answer.status != UPGRADE_CLIENT_ACCEPTED) {
        give_up_or_retry(opening);
        return;
    }
    bufferevent_setcb(stream, NULL, NULL, NULL, NULL);
    bufferevent_set_timeouts(stream, NULL, NULL);
    if (!call_is_over(opening->call)) {
        frame_add(bufferevent_get_output(stream), opening->first_frame, NULL, 0);
        opening->next(opening->call, TAKE(opening->stream));
    }
    opening_free(opening);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    if (what & BEV_EVENT_CONNECTED)
        tcp_tune(bufferevent_getfd(stream));
    else
        give_up_or_retry(arg);
}

static struct bufferevent *new_stream(bool secure, const char *host)
{
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    if (!secure)
        return must(bufferevent_socket_new(loop, -1, options));
    SSL *session = must(SSL_new(tls));
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host)) {
        SSL_set1_host(session, host);
        SSL_set_tlsext_host_name(session, host);
    }
    return must(bufferevent_openssl_socket_new(loop, -1, session, BUFFEREVENT_SSL_CONNECTING, options));
}

static void try_address(struct opening *opening)
{
    const char *authority = evhttp_uri_get_host(opening->url), *host = opening->host.name;
    const char *address = opening->addresses.items[opening->tried++];
    bool secure = !strcasecmp(evhttp_uri_get_scheme(opening->url), "https");
    int port = evhttp_uri_get_port(opening->url);
    struct timeval patience = {.tv_sec = HANDSHAKE_SECONDS};
    opening->stream = new_stream(secure, host);
    bufferevent_setcb(opening->stream, on_head, NULL, on_event, opening);
    bufferevent_set_timeouts(opening->stream, &patience, &patience);
    bufferevent_enable(opening->stream, EV_READ | EV_WRITE);
    AUTO_HEADERS struct curl_slist *headers =
        http_easy_add_header(NULL, "Authorization: Bearer ", opening->token);
    headers = http_easy_add_header(headers, PROTOCOL_HEADER ": ", PROTOCOL_VERSION_TEXT);
    upgrade_client_write(
        bufferevent_get_output(opening->stream),
        &(struct upgrade_request){
            .host = authority, .path = "/stream", .protocol = "paddock-stream", .headers = headers});
    /* It is given an address, so it looks nothing up. */
    if (bufferevent_socket_connect_hostname(opening->stream, NULL, AF_UNSPEC, *address ? address : host,
                                            port > 0 ? port
                                            : secure ? 443
                                                     : 80))
        give_up_or_retry(opening);
}

static void on_addresses(void *arg, const struct database_addresses *addresses, const struct error *err)
{
    struct opening *opening = arg;
    if (err) {
        give_up_or_retry(opening);
        return;
    }
    opening->addresses = *addresses;
    opening->tried = 0;
    try_address(opening);
}

static void dial(void *arg)
{
    struct opening *opening = arg;
    struct database_addresses known;
    if (opening->tried < opening->addresses.count)
        try_address(opening);
    else if (database_host_is_known(&opening->host, &known))
        on_addresses(opening, &known, NULL);
    else
        resolver_ask(&opening->wait, opening->host.name);
}

void worker_stream_open(struct call *call, const struct admission *admission, json_t *request,
                        void (*next)(struct call *call, struct bufferevent *stream))
{
    const struct worker_address *worker = &admission->worker;
    if (!worker->url) {
        call_fail(call, &worker_revoked);
        return;
    }
    if (!plaintext_permits_url(worker->url)) {
        call_refuse(call, "worker_unavailable",
                    "The scope's worker is off loopback and has no TLS. Give it a certificate, or give the "
                    "server --allow-plaintext.");
        return;
    }
    struct opening *opening = xcalloc(sizeof *opening);
    *opening = (struct opening){.call = call,
                                .url = evhttp_uri_parse(worker->url),
                                .first_frame =
                                    json_pack("{s:O,s:O}", "sandbox", admission->sandbox, "request", request),
                                .wait = {.done = on_addresses, .arg = opening},
                                .retry = timer_new(dial, opening),
                                .next = next};
    worker_token(worker->id, opening->token);
    call_hold(call);
    access_watch_start(call);
    if (!opening->url || !evhttp_uri_get_host(opening->url) || !evhttp_uri_get_scheme(opening->url)) {
        give_up_or_retry(opening);
        return;
    }
    const char *host = evhttp_uri_get_host(opening->url);
    host += *host == '[';
    snprintf(opening->host.name, sizeof opening->host.name, "%.*s", (int)strcspn(host, "]"), host);
    opening->give_up = loop_now() + (worker->up ? WORKER_PATIENCE_SECONDS : 0);
    dial(opening);
}
