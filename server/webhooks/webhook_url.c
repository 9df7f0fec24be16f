#include "server/webhooks/webhook_url.h"

#include "paddock/base/memory.h"

#include <curl/curl.h>
#include <string.h>

static void free_parsed(CURLU **parsed)
{
    curl_url_cleanup(*parsed);
}

/* To be freed; NULL if the URL has no such part. */
static char *part_of(CURLU *parsed, CURLUPart part, unsigned flags)
{
    char *text = NULL, *copy = curl_url_get(parsed, part, &text, flags) ? NULL : xstrdup(text);
    curl_free(text);
    return copy;
}

static int check(CURLU *parsed, const char *text, struct webhook_url *url, struct error *err)
{
    bool is_web = !strncasecmp(text, "https://", 8) || !strncasecmp(text, "http://", 7);
    if (!is_web || curl_url_set(parsed, CURLUPART_URL, text, 0))
        return fail(err, "invalid_request", "\"url\" must look like https://HOST/PATH, with no spaces.");
    AUTO_FREE char *user = part_of(parsed, CURLUPART_USER, 0), *host = part_of(parsed, CURLUPART_HOST, 0),
                   *port = part_of(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    if (user)
        return fail(err, "invalid_request",
                    "\"url\" must have no user or password. Check the signature instead.");
    if (!host || !port || (url->port = host_parse_port(port)) < 0)
        return fail(err, "invalid_request",
                    "\"url\" must have a host, and any port must be from 1 to 65535.");
    if (host_is_address(host))
        return fail(
            err, "invalid_request",
            "\"url\" must name a host, and not an IP address. The operator can pin a name to an address.");
    if (host_normalize(host, url->host, err))
        return -1;
    return curl_url_set(parsed, CURLUPART_HOST, url->host, 0) ||
                   curl_url_set(parsed, CURLUPART_FRAGMENT, NULL, 0)
               ? fail(err, "invalid_request", "\"url\" has a host that cannot be used.")
               : 0;
}

char *webhook_url_parse(const char *text, struct webhook_url *url, struct error *err)
{
    __attribute__((cleanup(free_parsed))) CURLU *parsed = must(curl_url());
    return check(parsed, text, url, err) ? NULL : must(part_of(parsed, CURLUPART_URL, 0));
}
