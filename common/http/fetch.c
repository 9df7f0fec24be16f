#include "paddock/http/fetch.h"

#include "paddock/base/memory.h"
#include "paddock/http/easy.h"
#include "paddock/protocol/version.h"

#include <stdlib.h>
#include <string.h>

#define REPLY_MAX (32 * MIB)
#define CONNECT_SECONDS 5
#define STALL_SECONDS 30
#define REUSE_SECONDS 20

struct sink {
    struct http_fetch *fetch;
    size_t room;
};

static size_t on_data(char *data, size_t one, size_t size, void *arg)
{
    struct sink *sink = arg;
    struct http_fetch *fetch = sink->fetch;
    size_t needed = fetch->reply_size + size;
    if (needed > REPLY_MAX)
        return 0;
    if (needed > sink->room) {
        sink->room = needed <= fetch->length ? fetch->length : 2 * needed;
        fetch->reply = must(realloc(fetch->reply, sink->room));
    }
    if (size)
        memcpy(fetch->reply + fetch->reply_size, data, size);
    fetch->reply_size = needed;
    return size;
}

static void describe(CURL *curl, const struct http_fetch *fetch)
{
    AUTO_FREE char *range = xprintf("%zu-%zu", fetch->start, fetch->start + fetch->length - 1);
    http_easy_configure(curl, &(struct http_easy_options){
                                  .url = fetch->url,
                                  .ca_file = fetch->ca_file,
                                  .connect_seconds = CONNECT_SECONDS,
                                  .total_seconds = fetch->seconds > 0 ? fetch->seconds : HTTP_FETCH_SECONDS,
                                  .stall_seconds = STALL_SECONDS,
                                  .reuse_seconds = REUSE_SECONDS});
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, fetch->method);
    curl_easy_setopt(curl, CURLOPT_RANGE, fetch->length ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(512 * KIB));
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)(512 * KIB));
    if (fetch->body)
        http_easy_set_body(curl, fetch->body, fetch->size);
}

/* A presigned URL signs none of the headers that libcurl would add, and Ceph refuses an unsigned
 * Content-Type. A name with no value keeps libcurl from sending that header. */
static struct curl_slist *headers_of(const struct http_fetch *fetch)
{
    if (fetch->token)
        return http_easy_binary_headers(fetch->token);
    struct curl_slist *headers = http_easy_add_header(NULL, "Authorization: ", fetch->authorization);
    headers = http_easy_add_header(headers, "Expect:", "");
    headers = http_easy_add_header(headers, "Accept:", "");
    return http_easy_add_header(
        headers, fetch->type ? "Content-Type: " : "Content-Type:", fetch->type ? fetch->type : "");
}

int http_fetch(struct http_session *session, struct http_fetch *fetch, struct error *err)
{
    CURL *curl = session->curl = session->curl ? session->curl : must(curl_easy_init());
    AUTO_HEADERS struct curl_slist *headers = headers_of(fetch);
    struct sink sink = {fetch, 0};
    curl_off_t retry_after = 0;
    free(TAKE(fetch->reply));
    fetch->status = 0;
    fetch->reply_size = 0;

    describe(curl, fetch);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &sink);
    CURLcode result = curl_easy_perform(curl);
    if (result == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &fetch->status);
    int protocol = result == CURLE_OK && fetch->token ? http_easy_peer_protocol(curl) : 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
    fetch->retry_after = (double)retry_after;
    curl_easy_reset(curl);
    if (protocol_differs(protocol)) {
        protocol_mismatch(err, "the worker", "its peer", protocol);
        return fail(err, "unreachable", "%s", err->detail);
    }
    return result == CURLE_OK ? 0 : fail(err, "unreachable", "%s", curl_easy_strerror(result));
}

void http_session_close(struct http_session *session)
{
    curl_easy_cleanup(TAKE(session->curl));
}
