#include "server/store/s3_url.h"

#include "paddock/manifest/manifest.h"
#include "paddock/net/plaintext.h"

#include <curl/curl.h>
#include <event2/http.h>
#include <openssl/hmac.h>
#include <string.h>

#define PATH_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/"
#define HEX(digest) (digest_text(digest, (char[DIGEST_TEXT_SIZE]){0}) + strlen("sha256:"))

static const char *region;
static char *scheme, *host, *prefix;

static char *part_of(CURLU *url, CURLUPart part, unsigned flags)
{
    char *found = NULL;
    curl_url_get(url, part, &found, flags);
    char *copy = xstrdup(found ? found : "");
    curl_free(found);
    return copy;
}

int s3_url_open(const char *location, const char *its_region, struct error *err)
{
    CURLU *url = must(curl_url());
    bool parsed = !curl_url_set(url, CURLUPART_URL, location, CURLU_DISALLOW_USER);
    AUTO_FREE char *name = part_of(url, CURLUPART_HOST, 0), *query = part_of(url, CURLUPART_QUERY, 0);
    AUTO_FREE char *port = part_of(url, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    region = its_region;
    scheme = part_of(url, CURLUPART_SCHEME, 0);
    host = xprintf("%s%s%s", name, *port ? ":" : "", port);
    prefix = part_of(url, CURLUPART_PATH, 0);
    curl_url_cleanup(url);
    for (size_t end = strlen(prefix); end && prefix[end - 1] == '/'; end--)
        prefix[end - 1] = '\0';

    bool plain = !strcmp(scheme, "http");
    if (!parsed || (!plain && strcmp(scheme, "https") != 0) || *query ||
        prefix[strspn(prefix, PATH_CHARACTERS)])
        return fail(
            err, "invalid_request",
            "--store must be a folder, or a bucket's URL such as https://s3.example.com/BUCKET/PREFIX, "
            "with no user, query or escapes");
    if (!plaintext_permits_url(location))
        return fail(err, "invalid_request", "--store must use https off loopback, or give --allow-plaintext");
    return 0;
}

void s3_url_close(void)
{
    free(TAKE(scheme));
    free(TAKE(host));
    free(TAKE(prefix));
}

static struct digest mac_of(const void *key, size_t size, const char *text)
{
    struct digest mac;
    must(HMAC(EVP_sha256(), key, (int)size, (const unsigned char *)text, strlen(text), mac.bytes, NULL));
    return mac;
}

static struct digest sign(const char *secret_key, const char *day, const char *text)
{
    const char *const parts[] = {region, "s3", "aws4_request", text};
    AUTO_FREE char *secret = xprintf("AWS4%s", secret_key);
    struct digest key = mac_of(secret, strlen(secret), day);
    for (size_t i = 0; i < COUNT(parts); i++)
        key = mac_of(&key, sizeof key, parts[i]);
    return key;
}

char *s3_url_sign(const struct credentials *credentials, const char *method, const char *key, time_t now,
                  long seconds)
{
    char day[16], moment[32];
    struct tm utc;
    strftime(day, sizeof day, "%Y%m%d", gmtime_r(&now, &utc));
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &utc);
    AUTO_FREE char *scope = xprintf("%s/%s/s3/aws4_request", day, region);
    AUTO_FREE char *credential = xprintf("%s/%s", credentials->access_key, scope);
    AUTO_FREE char *escaped = must(evhttp_uriencode(credential, -1, 0));
    AUTO_FREE char *token = must(evhttp_uriencode(credentials->token, -1, 0));
    /* The parameters are signed in the order of their names. */
    AUTO_FREE char *query = xprintf("X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=%s&X-Amz-Date=%s"
                                    "&X-Amz-Expires=%ld%s%s&X-Amz-SignedHeaders=host",
                                    escaped, moment, seconds, *token ? "&X-Amz-Security-Token=" : "", token);
    AUTO_FREE char *request =
        xprintf("%s\n%s/%s\n%s\nhost:%s\n\nhost\nUNSIGNED-PAYLOAD", method, prefix, key, query, host);
    struct digest digest = digest_of(request, strlen(request));
    AUTO_FREE char *text = xprintf("AWS4-HMAC-SHA256\n%s\n%s\n%s", moment, scope, HEX(&digest));
    struct digest signature = sign(credentials->secret_key, day, text);
    return xprintf("%s://%s%s/%s?%s&X-Amz-Signature=%s", scheme, host, prefix, key, query, HEX(&signature));
}
