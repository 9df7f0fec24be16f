#include "paddock/net/plaintext.h"

#include "paddock/base/memory.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <string.h>

bool plaintext_allowed;

bool plaintext_is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
    return !strcasecmp(host, "localhost") || !strcmp(host, "::1") || !strcmp(host, "[::1]");
}

bool plaintext_url_is_loopback(const char *url)
{
    CURLU *parts = must(curl_url());
    char *host = NULL;
    bool local = !curl_url_set(parts, CURLUPART_URL, url, 0) &&
                 !curl_url_get(parts, CURLUPART_HOST, &host, 0) && plaintext_is_loopback(host);
    curl_free(host);
    curl_url_cleanup(parts);
    return local;
}

bool plaintext_permits_url(const char *url)
{
    return plaintext_allowed || !strncasecmp(url, "https://", 8) || plaintext_url_is_loopback(url);
}
