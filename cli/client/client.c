/* Blocking calls to the public API, on libcurl. */
#include "cli/client/client.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/http/easy.h"
#include "paddock/net/plaintext.h"

#include <event2/buffer.h>
#include <string.h>
#include <unistd.h>

#define ANSWER_MAX (256 * MIB)
#define PAGE_SIZE 1000
#define RATE_LIMIT_TRIES 10
#define CONNECT_SECONDS 10
#define QUIET_SECONDS 120

struct exchange {
    struct client_transfer *transfer;
    CURL *curl;
    struct evbuffer *answer;
    struct error *err;
    bool failed; /* in a callback, which filled `err` */
    char trouble[CURL_ERROR_SIZE];
};

char *client_escape(char *buffer, const char *text)
{
    char *escaped = must(curl_easy_escape(NULL, text, 0));
    /* Text that was cut short could name something else. The server refuses a NUL. */
    if (snprintf(buffer, CLIENT_ESCAPED_SIZE, "%s", escaped) >= CLIENT_ESCAPED_SIZE)
        snprintf(buffer, CLIENT_ESCAPED_SIZE, "%%00");
    curl_free(escaped);
    return buffer;
}

void client_close(struct client *client)
{
    if (client->connections)
        curl_multi_cleanup(TAKE(client->connections));
}

bool client_transient(const struct error *err)
{
    return !strcmp(err->code, "unreachable") || !strcmp(err->code, "rate_limited") ||
           error_status(err->code) == 503;
}

struct curl_slist *client_headers(const struct client *client)
{
    struct curl_slist *headers = http_easy_add_header(NULL, "Authorization: Bearer ", client->key);
    headers = http_easy_add_header(headers, "Paddock-Owner: ", client->owner);
    headers = http_easy_add_header(headers, "Paddock-Thread: ", client->thread);
    return http_easy_add_header(headers, "Paddock-Lock-Operation: ", client->lock_operation);
}

void *client_handle(const struct client *client, const char *path, long quiet_seconds)
{
    int length = (int)strlen(client->url);
    while (length && client->url[length - 1] == '/')
        length--;
    AUTO_FREE char *url = xprintf("%.*s%s", length, client->url, path);
    /* A proxy would see the key, and would connect to its own loopback instead of ours. */
    bool is_local = plaintext_url_is_loopback(url);
    CURL *curl = must(curl_easy_init());
    http_easy_configure(curl, &(struct http_easy_options){.url = url,
                                                          .ca_file = client->ca_file,
                                                          .honours_proxy = !is_local,
                                                          .ignores_sigpipe = true,
                                                          .connect_seconds = CONNECT_SECONDS,
                                                          .stall_seconds = quiet_seconds});
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    return curl;
}

int client_problem(long status, const char *body, size_t size, struct error *err)
{
    json_auto_t *problem = size ? json_loadb(body, size, 0, NULL) : NULL;
    if (json_text(problem, "code"))
        return fail(err, json_str(problem, "code"), "%s", json_str(problem, "detail"));
    return fail(err, status >= 502 ? "unreachable" : "internal",
                "the answer (HTTP %ld) is not Paddock's; check PADDOCK_URL and any proxy on the way", status);
}

static size_t on_data(char *data, size_t unit, size_t size, void *arg)
{
    struct exchange *exchange = arg;
    struct client_transfer *transfer = exchange->transfer;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    curl_easy_getinfo(exchange->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &transfer->answer_size);
    if (transfer->sink && transfer->status / 100 == 2)
        exchange->failed = transfer->sink(transfer->arg, data, size, exchange->err);
    else if (evbuffer_get_length(exchange->answer) > ANSWER_MAX || evbuffer_add(exchange->answer, data, size))
        exchange->failed =
            fail(exchange->err, "too_large", "the answer is larger than 256 MiB; ask for less");
    return exchange->failed ? 0 : size;
}

static size_t on_room(char *data, size_t unit, size_t size, void *arg)
{
    struct exchange *exchange = arg;
    ssize_t got = exchange->transfer->source(exchange->transfer->arg, data, size, exchange->err);
    exchange->failed = got < 0;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

static void configure(struct exchange *exchange)
{
    const struct client_transfer *transfer = exchange->transfer;
    CURL *curl = exchange->curl;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->trouble);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, transfer->method);
    if (transfer->body) {
        http_easy_set_body(curl, transfer->body, transfer->size);
    } else if (transfer->source) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
        curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
    }
}

static CURLcode perform(CURLM *connections, struct exchange *exchange)
{
    const struct client_transfer *transfer = exchange->transfer;
    int running = 1;
    curl_multi_add_handle(connections, exchange->curl);
    while (!exchange->failed && !curl_multi_perform(connections, &running) && running) {
        struct curl_waitfd wake = {.fd = transfer->wake ? *transfer->wake : -1, .events = CURL_WAIT_POLLIN};
        curl_multi_poll(connections, &wake, wake.fd >= 0, 100, NULL);
        if (transfer->tick && !exchange->failed)
            exchange->failed = transfer->tick(transfer->arg, exchange->err);
    }
    const CURLMsg *message = curl_multi_info_read(connections, &running);
    CURLcode result = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(connections, exchange->curl);
    return result;
}

static int conclude(const struct client *client, struct exchange *exchange, CURLcode result,
                    struct error *err)
{
    struct client_transfer *transfer = exchange->transfer;
    size_t size = evbuffer_get_length(exchange->answer);
    const char *body = (char *)evbuffer_pullup(exchange->answer, -1);
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    struct curl_header *etag;
    if (!curl_easy_header(exchange->curl, "ETag", 0, CURLH_HEADER, -1, &etag))
        snprintf(transfer->etag, sizeof transfer->etag, "%s", etag->value);
    if (exchange->failed)
        return -1;
    if (transfer->status >= 300)
        return client_problem(transfer->status, body, size, err);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return fail(err, "invalid_request", "%s; set PADDOCK_CA_FILE to the server's authority",
                    exchange->trouble);
    if (result)
        return fail(err, "unreachable", "%s %s (%s); check PADDOCK_URL, and that the server runs",
                    transfer->status ? "lost the connection to" : "cannot reach", client->url,
                    *exchange->trouble ? exchange->trouble : curl_easy_strerror(result));
    if (transfer->sink)
        return 0;
    transfer->answer = size ? json_loadb(body, size, JSON_ALLOW_NUL, NULL) : json_object();
    return transfer->answer ? 0 : client_problem(transfer->status, NULL, 0, err);
}

int client_transfer(struct client *client, struct client_transfer *transfer, struct error *err)
{
    if (!client->connections)
        client->connections = must(curl_multi_init());
    long quiet_seconds = transfer->quiet_seconds ? transfer->quiet_seconds : QUIET_SECONDS;
    struct exchange exchange = {.transfer = transfer,
                                .curl = client_handle(client, transfer->path, quiet_seconds),
                                .answer = must(evbuffer_new()),
                                .err = err};
    AUTO_HEADERS struct curl_slist *headers = client_headers(client);
    for (size_t i = 0; i < COUNT(transfer->headers); i++)
        headers = http_easy_add_header(headers, "", transfer->headers[i]);
    curl_easy_setopt(exchange.curl, CURLOPT_HTTPHEADER, headers);
    configure(&exchange);
    int result = conclude(client, &exchange, perform(client->connections, &exchange), err);
    curl_easy_cleanup(exchange.curl);
    evbuffer_free(exchange.answer);
    return result;
}

json_t *client_call(struct client *client, const char *method, const char *path, json_t *body,
                    struct error *err)
{
    AUTO_FREE char *text = body ? json_print(body) : NULL;
    json_decref(body);
    struct client_transfer transfer = {.method = method,
                                       .path = path,
                                       .body = text,
                                       .size = text ? strlen(text) : 0,
                                       .headers = {text ? "Content-Type: application/json" : NULL}};
    /* A call that was refused for its rate did nothing, so it is safe to repeat. */
    for (int tries = 1; client_transfer(client, &transfer, err); tries++)
        if (strcmp(err->code, "rate_limited") != 0 || tries == RATE_LIMIT_TRIES || sleep(1))
            return NULL;
    return transfer.answer;
}

int client_each(struct client *client, const char *path, size_t limit,
                int (*visit)(void *arg, json_t *item, struct error *err), void *arg, struct error *err)
{
    json_auto_t *page = NULL;
    size_t seen = 0, i;
    do {
        const char *after = json_text(page, "next");
        AUTO_FREE char *url = xprintf("%s%climit=%zu%s%s", path, strchr(path, '?') ? '&' : '?',
                                      limit && limit - seen < PAGE_SIZE ? limit - seen : PAGE_SIZE,
                                      after ? "&after=" : "", ESCAPED(after ? after : ""));
        json_decref(page);
        if (!(page = client_call(client, "GET", url, NULL, err)))
            return -1;
        json_t *item;
        json_array_foreach (json_get(page, "items"), i, item)
            if (visit(arg, item, err))
                return -1;
        seen += i;
    } while (i && json_text(page, "next") && (!limit || seen < limit));
    return 0;
}

static int collect(void *items, json_t *item, struct error *err)
{
    json_array_append(items, item);
    return 0;
}

json_t *client_list(struct client *client, const char *path, size_t limit, struct error *err)
{
    json_auto_t *items = json_array();
    return client_each(client, path, limit, collect, items, err) ? NULL : TAKE(items);
}
