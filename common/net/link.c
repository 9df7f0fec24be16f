#include "paddock/net/link.h"

#include "paddock/base/memory.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <libpq-fe.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

bool link_allows_plaintext;

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
    return !strcasecmp(host, "localhost") || !strcmp(host, "::1") || !strcmp(host, "[::1]");
}

bool link_may_dial(const char *url)
{
    if (link_allows_plaintext || !strncasecmp(url, "https://", 8))
        return true;
    CURLU *parts = must(curl_url());
    char *host = NULL;
    bool local = !curl_url_set(parts, CURLUPART_URL, url, 0) &&
                 !curl_url_get(parts, CURLUPART_HOST, &host, 0) && is_loopback(host);
    curl_free(host);
    curl_url_cleanup(parts);
    return local;
}

static const char *find(const PQconninfoOption *options, const char *keyword, const char *otherwise)
{
    for (; options && options->keyword; options++)
        if (!strcmp(options->keyword, keyword) && options->val)
            return options->val;
    return otherwise;
}

/* An empty name, a path or an abstract name is a unix socket. */
static bool are_local(const char *hosts)
{
    AUTO_FREE char *copy = xstrdup(hosts);
    for (char *rest = copy, *host; (host = strsep(&rest, ","));)
        if (*host && *host != '/' && *host != '@' && !is_loopback(host))
            return false;
    return true;
}

int link_check_database(const char *url, struct error *err)
{
    PQconninfoOption *given = PQconninfoParse(url, NULL), *usual = PQconndefaults();
    const char *addresses = find(given, "hostaddr", find(usual, "hostaddr", ""));
    /* A service's file can name any host. */
    bool local = !find(given, "service", NULL) && are_local(addresses) &&
                 are_local(find(given, "host", find(usual, "host", "")));
    bool verified = !strncmp(find(given, "sslmode", find(usual, "sslmode", "")), "verify-", 7);
    PQconninfoFree(given);
    PQconninfoFree(usual);
    if (local || verified || link_allows_plaintext)
        return 0;
    return fail(
        err, "invalid_request",
        "the database is not on loopback: add sslmode=verify-full and sslrootcert=FILE to its URL, or "
        "waive TLS with PADDOCK_ALLOW_PLAINTEXT=1");
}

void link_tune(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){LINK_PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){LINK_PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){3}, sizeof(int));
}
