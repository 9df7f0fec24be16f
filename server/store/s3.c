#include "server/store/s3.h"

#include "paddock/http/fetch.h"
#include "paddock/manifest/manifest.h"
#include "paddock/net/plaintext.h"

#include <curl/curl.h>
#include <event2/http.h>
#include <openssl/hmac.h>
#include <string.h>

#define PATH_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/"
#define HEX(digest) (digest_text(digest, (char[DIGEST_TEXT_SIZE]){0}) + strlen("sha256:"))

static struct store_settings settings;
static char *scheme, *host, *prefix;

static char *part_of(CURLU *url, CURLUPart part, unsigned flags)
{
    char *found = NULL;
    curl_url_get(url, part, &found, flags);
    char *copy = xstrdup(found ? found : "");
    curl_free(found);
    return copy;
}

int s3_open(const struct store_settings *given, struct error *err)
{
    CURLU *url = must(curl_url());
    bool parsed = !curl_url_set(url, CURLUPART_URL, given->location, CURLU_DISALLOW_USER);
    AUTO_FREE char *name = part_of(url, CURLUPART_HOST, 0), *query = part_of(url, CURLUPART_QUERY, 0);
    AUTO_FREE char *port = part_of(url, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    settings = *given;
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
    if (!plaintext_permits_url(given->location))
        return fail(err, "invalid_request", "--store must use https off loopback, or give --allow-plaintext");
    if (!settings.access_key || !settings.secret_key)
        return fail(err, "invalid_request",
                    "a store in a bucket needs PADDOCK_STORE_ACCESS_KEY and PADDOCK_STORE_SECRET_KEY");
    return 0;
}

void s3_close(void)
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

static struct digest sign(const char *day, const char *text)
{
    const char *const parts[] = {settings.region, "s3", "aws4_request", text};
    AUTO_FREE char *secret = xprintf("AWS4%s", settings.secret_key);
    struct digest key = mac_of(secret, strlen(secret), day);
    for (size_t i = 0; i < COUNT(parts); i++)
        key = mac_of(&key, sizeof key, parts[i]);
    return key;
}

char *s3_url(const char *method, const char *key, time_t now, long seconds)
{
    char day[16], moment[32];
    struct tm utc;
    strftime(day, sizeof day, "%Y%m%d", gmtime_r(&now, &utc));
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &utc);
    AUTO_FREE char *scope = xprintf("%s/%s/s3/aws4_request", day, settings.region);
    AUTO_FREE char *credential = xprintf("%s/%s", settings.access_key, scope);
    AUTO_FREE char *escaped = must(evhttp_uriencode(credential, -1, 0));
    AUTO_FREE char *query = xprintf("X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=%s&X-Amz-Date=%s"
                                    "&X-Amz-Expires=%ld&X-Amz-SignedHeaders=host",
                                    escaped, moment, seconds);
    AUTO_FREE char *request =
        xprintf("%s\n%s/%s\n%s\nhost:%s\n\nhost\nUNSIGNED-PAYLOAD", method, prefix, key, query, host);
    struct digest digest = digest_of(request, strlen(request));
    AUTO_FREE char *text = xprintf("AWS4-HMAC-SHA256\n%s\n%s\n%s", moment, scope, HEX(&digest));
    struct digest signature = sign(day, text);
    return xprintf("%s://%s%s/%s?%s&X-Amz-Signature=%s", scheme, host, prefix, key, query, HEX(&signature));
}

/* Gives the answer's status, or -1. */
static long request(const char *key, struct http_fetch *fetch, struct error *err)
{
    AUTO_HTTP_SESSION struct http_session session = {0};
    AUTO_FREE char *url = s3_url(fetch->method, key, time(NULL), STORE_URL_SECONDS);
    fetch->url = url;
    int failed = http_fetch(&session, fetch, err);
    fetch->url = NULL;
    if (failed)
        return fail(err, "store_unavailable", "The store cannot be reached: %s. Try again.", err->detail);
    fail(err, "store_unavailable", "The store answered %ld to a %s of the pack %s. Tell the operator.",
         fetch->status, fetch->method, key);
    return fetch->status;
}

void *s3_read(const char *key, size_t start, size_t size, struct error *err)
{
    struct http_fetch fetch = {.method = "GET", .start = start, .length = size};
    if (request(key, &fetch, err) / 100 != 2 || fetch.reply_size != size)
        free(TAKE(fetch.reply));
    return fetch.reply;
}

int s3_write(const char *key, const void *data, size_t size, struct error *err)
{
    struct http_fetch fetch = {.method = "PUT", .body = data, .size = size};
    long status = request(key, &fetch, err);
    free(fetch.reply);
    return status / 100 == 2 ? 0 : -1;
}

int s3_remove(const char *key, struct error *err)
{
    struct http_fetch fetch = {.method = "DELETE"};
    long status = request(key, &fetch, err);
    free(fetch.reply);
    return status / 100 == 2 || status == 404 ? 0 : -1;
}
