#include "paddock/http/fetch.h"

#include "paddock/base/memory.h"

#include <curl/curl.h>
#include <string.h>

#define REPLY_MAX (32 * MIB)
#define CONNECT_SECONDS 5L
#define STALL_SECONDS 30L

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
    curl_easy_setopt(curl, CURLOPT_URL, fetch->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, fetch->method);
    curl_easy_setopt(curl, CURLOPT_RANGE, fetch->length ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)HTTP_FETCH_SECONDS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, 20L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(512 * KIB));
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)(512 * KIB));
    if (fetch->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, fetch->ca_file);
    if (fetch->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)fetch->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, fetch->body);
    }
}

int http_fetch(struct http_session *session, struct http_fetch *fetch, struct error *err)
{
    CURL *curl = session->curl = session->curl ? session->curl : must(curl_easy_init());
    AUTO_FREE char *authorization = xprintf("Authorization: Bearer %s", fetch->token ? fetch->token : "");
    struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, "Expect:"), "Content-Type: application/octet-stream");
    struct sink sink = {fetch, 0};
    if (fetch->token)
        headers = curl_slist_append(headers, authorization);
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
    curl_easy_reset(curl);
    curl_slist_free_all(headers);
    return result == CURLE_OK ? 0 : fail(err, "unreachable", "%s", curl_easy_strerror(result));
}

void http_session_close(struct http_session *session)
{
    curl_easy_cleanup(TAKE(session->curl));
}
