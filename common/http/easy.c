#include "paddock/http/easy.h"

#include "paddock/base/memory.h"
#include "paddock/protocol/version.h"

#include <ctype.h>

void http_easy_configure(CURL *easy, const struct http_easy_options *options)
{
    curl_easy_setopt(easy, CURLOPT_URL, options->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, options->https_only ? "https" : "http,https");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, (long)!options->ignores_sigpipe);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, options->connect_seconds);
    /* Otherwise a transfer that ends during a name's look-up blocks until the resolver gives up. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(options->total_seconds * 1000));
    if (options->ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, options->ca_file);
    if (!options->honours_proxy)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (options->stall_seconds) {
        curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
        curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, options->stall_seconds);
    }
    if (options->reuse_seconds)
        curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, options->reuse_seconds);
}

void http_easy_set_body(CURL *easy, const void *data, size_t size)
{
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, data);
}

struct curl_slist *http_easy_add_header(struct curl_slist *headers, const char *start, const char *value)
{
    if (!value)
        return headers;
    AUTO_FREE char *line = xprintf("%s%s", start, value);
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    return must(curl_slist_append(headers, line));
}

struct curl_slist *http_easy_binary_headers(const char *token)
{
    struct curl_slist *headers = http_easy_add_header(NULL, "Authorization: Bearer ", token);
    headers = http_easy_add_header(headers, PROTOCOL_HEADER ": ", token ? PROTOCOL_VERSION_TEXT : NULL);
    headers = http_easy_add_header(headers, "Expect:", ""); /* do not wait for "100 Continue" */
    return http_easy_add_header(headers, "Content-Type: ", "application/octet-stream");
}

int http_easy_peer_protocol(CURL *easy)
{
    struct curl_header *header;
    long status = 0;
    if (curl_easy_header(easy, PROTOCOL_HEADER, 0, CURLH_HEADER, -1, &header) == CURLHE_OK)
        return protocol_parse(header->value);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    return status / 100 == 2 || status == 401 ? protocol_parse(NULL) : 0;
}

void http_easy_free_headers(struct curl_slist **headers)
{
    curl_slist_free_all(TAKE(*headers));
}
