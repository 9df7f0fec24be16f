#include "server/store/s3_probe.h"

#include "paddock/base/backoff.h"
#include "paddock/base/id.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/http/aws.h"
#include "server/base/offload.h"
#include "server/store/credentials.h"
#include "server/store/s3_url.h"

#include <math.h>
#include <string.h>

#define REQUEST_SECONDS 5
#define CONTENT "paddock"

static const struct {
    const char *code, *cure;
} cures[] = {
    {"NoSuchBucket", "make the bucket, or correct --store"},
    {"InvalidBucketName", "correct --store"},
    {"PermanentRedirect", "give --store the endpoint of the bucket's own region"},
    {"AuthorizationQueryParametersError", "give --store-region the bucket's region"},
    {"InvalidAccessKeyId", "correct the access key id, and give the session token if it has one"},
    {"SignatureDoesNotMatch", "correct the secret key and --store-region, and let no proxy change Host"},
    {"ExpiredToken", "renew the session token"},
    {"InvalidToken", "correct the session token"},
    {"RequestTimeTooSkewed", "set this host's clock"},
    {"AccessDenied",
     "allow s3:PutObject, s3:GetObject and s3:DeleteObject under --store, and check this host's clock"},
};

static struct timer *timer; /* NULL once closed */
static struct backoff backoff = {.first = 0.5, .longest = 60, .give_up_at = INFINITY};
static struct error last_failure;
static char key[sizeof "probe/" + ID_SIZE];

static int explain(const struct http_fetch *fetch, struct error *err)
{
    const char *cure = aws_is_transient(fetch) ? "this may pass" : "check that --store is an S3 bucket's URL";
    for (size_t i = 0; i < COUNT(cures); i++)
        cure = aws_is(fetch, cures[i].code) ? cures[i].cure : cure;
    return fail(err, "store_unavailable", "it answered %s to a %s: %s",
                aws_outcome(fetch, (char[AWS_OUTCOME_SIZE]){0}), fetch->method, cure);
}

static int try_request(const struct credentials *credentials, struct http_fetch fetch, struct error *err)
{
    AUTO_HTTP_SESSION struct http_session session = {0};
    AUTO_FREE char *url = s3_url_sign(credentials, fetch.method, key, time(NULL), 600);
    fetch.url = url;
    fetch.seconds = REQUEST_SECONDS;
    int failed = http_fetch(&session, &fetch, err);
    AUTO_FREE char *reply = fetch.reply;
    if (failed)
        return fail(err, "store_unavailable", "it cannot be reached: %s", err->detail);
    if (fetch.status / 100 != 2)
        return explain(&fetch, err);
    if (fetch.length &&
        (fetch.reply_size != fetch.length || memcmp(reply, &CONTENT[fetch.start], fetch.length) != 0))
        return fail(
            err, "store_unavailable",
            "it did not give back the range that was asked for: check that --store is an S3 bucket's URL");
    return 0;
}

static int probe(void *arg, struct error *err)
{
    struct credentials credentials;
    return credentials_get(&credentials, err) ||
           try_request(&credentials, (struct http_fetch){"PUT", .body = CONTENT, .size = strlen(CONTENT)},
                       err) ||
           try_request(&credentials, (struct http_fetch){"GET", .start = 1, .length = 3}, err) ||
           try_request(&credentials, (struct http_fetch){.method = "DELETE"}, err);
}

static void on_probed(void *arg, const struct error *err)
{
    if (!timer)
        return;
    if (!err) {
        log_info("the store's bucket works");
        return;
    }
    if (strcmp(err->detail, last_failure.detail) != 0)
        log_error("the store's bucket does not work, so snapshots will fail: %s", err->detail);
    last_failure = *err;
    timer_set(timer, backoff_next(&backoff, loop_now(), 0));
}

static void start(void *arg)
{
    struct credentials credentials;
    struct error err;
    if (credentials_get(&credentials, &err)) /* which has logged the reason, if there is one yet */
        timer_set(timer, 0.2);
    else
        offload_start(OFFLOAD_STORE, "probe", probe, on_probed, NULL);
}

void s3_probe_open(void)
{
    char id[ID_SIZE];
    id_random(id);
    snprintf(key, sizeof key, "probe/%s", id);
    timer = timer_new(start, NULL);
    timer_set(timer, 0);
}

void s3_probe_close(void)
{
    timer_free(TAKE(timer));
}
