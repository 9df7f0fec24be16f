#include "paddock/http/client.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/http/easy.h"
#include "paddock/http/multi.h"
#include "paddock/net/plaintext.h"
#include "paddock/net/tcp.h"
#include "paddock/protocol/frame.h"

#define REPLY_MAX (32 * MIB)
#define REPEAT_SECONDS 1
#define KEPT_CONNECTIONS 256
#define CONNECT_SECONDS 3
#define REUSE_SECONDS 30 /* well before the peer drops an idle connection */

struct transfer {
    TAILQ_ENTRY(transfer) link;
    CURL *easy;
    struct curl_slist *headers;
    struct evbuffer *out, *in;
    double sent_at; /* 0 until then */
    void (*done)(void *arg, const struct http_reply *reply);
    void *arg;
};

static TAILQ_HEAD(, transfer) transfers = TAILQ_HEAD_INITIALIZER(transfers);
static struct http_multi *multi;
static const char *authorities;

static void finish(void *arg, CURLcode result)
{
    struct transfer *transfer = arg;
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    size_t size = evbuffer_get_length(transfer->in);
    json_auto_t *body = json_loadb((char *)evbuffer_pullup(transfer->in, -1), size, 0, NULL);
    struct http_reply reply = {.sent = transfer->sent_at > 0,
                               .protocol = body ? http_easy_peer_protocol(transfer->easy) : 0};
    if (result == CURLE_UNSUPPORTED_PROTOCOL)
        fail(&reply.error, "unreachable", "off loopback its URL must be https://, unless --allow-plaintext");
    else if (result != CURLE_OK)
        fail(&reply.error, "unreachable", "%s", curl_easy_strerror(result));
    else if (status / 100 == 2 && body)
        reply.body = body;
    else if (json_text(body, "code"))
        fail(&reply.error, json_str(body, "code"), "%s", json_str(body, "detail"));
    else
        fail(&reply.error, "unreachable", "it answered with status %ld", status);

    TAILQ_REMOVE(&transfers, transfer, link);
    http_multi_remove(multi, transfer->easy);
    transfer->done(transfer->arg, &reply);
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    evbuffer_free(transfer->out);
    evbuffer_free(transfer->in);
    free(transfer);
}

void http_client_open(const char *ca_file)
{
    authorities = ca_file;
    multi = http_multi_new(KEPT_CONNECTIONS, finish);
}

void http_client_close(void)
{
    while (!TAILQ_EMPTY(&transfers))
        finish(TAILQ_FIRST(&transfers), CURLE_ABORTED_BY_CALLBACK);
    http_multi_free(TAKE(multi));
}

static size_t on_data(char *data, size_t size, size_t count, void *arg)
{
    struct transfer *transfer = arg;
    if (evbuffer_get_length(transfer->in) > REPLY_MAX)
        return 0;
    evbuffer_add(transfer->in, data, count);
    return count;
}

/* libcurl sends a request again if a reused connection breaks. The peer recognizes a repeated request only
 * for a short while, so a later repeat is not sent. */
static int on_connected(void *arg, char *peer, char *local, int peer_port, int local_port)
{
    struct transfer *transfer = arg;
    if (!transfer->sent_at)
        transfer->sent_at = loop_now();
    return loop_now() - transfer->sent_at < REPEAT_SECONDS ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static int on_socket(void *arg, curl_socket_t fd, curlsocktype purpose)
{
    tcp_tune(fd);
    return CURL_SOCKOPT_OK;
}

void http_post(const char *url, const char *token, struct evbuffer *body, double seconds,
               void (*done)(void *arg, const struct http_reply *reply), void *arg)
{
    CURL *easy = must(curl_easy_init());
    struct transfer *transfer = xcalloc(sizeof *transfer);
    *transfer =
        (struct transfer){.easy = easy, .out = body, .in = must(evbuffer_new()), .done = done, .arg = arg};
    transfer->headers = http_easy_binary_headers(token);

    http_easy_configure(easy, &(struct http_easy_options){.url = url,
                                                          .ca_file = authorities,
                                                          .https_only = !plaintext_permits_url(url),
                                                          .connect_seconds = CONNECT_SECONDS,
                                                          .total_seconds = seconds,
                                                          .reuse_seconds = REUSE_SECONDS});
    http_easy_set_body(easy, evbuffer_pullup(body, -1), evbuffer_get_length(body));
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    TAILQ_INSERT_TAIL(&transfers, transfer, link);
    http_multi_add(multi, easy);
}

void http_post_frame(const char *url, const char *token, const json_t *head, const void *data, size_t size,
                     double seconds, void (*done)(void *arg, const struct http_reply *reply), void *arg)
{
    struct evbuffer *body = must(evbuffer_new());
    frame_add(body, head, data, size);
    http_post(url, token, body, seconds, done, arg);
}
