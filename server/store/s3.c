#include "server/store/s3.h"

#include "paddock/base/backoff.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/http/aws.h"
#include "server/store/credentials.h"
#include "server/store/s3_probe.h"
#include "server/store/s3_url.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int stopping = -1; /* becomes readable when the server stops, which ends every wait for another try */

int s3_open(const struct store_settings *settings, struct error *err)
{
    if (s3_url_open(settings->location, settings->region, err) ||
        credentials_open(&settings->credentials, settings->region, err))
        return -1;
    if ((stopping = eventfd(0, EFD_CLOEXEC)) < 0)
        return fail_errno(err, "make an eventfd");
    s3_probe_open();
    return 0;
}

void s3_quiesce(void)
{
    s3_probe_close();
    credentials_close();
    if (stopping >= 0)
        eventfd_write(stopping, 1);
}

void s3_close(void)
{
    s3_url_close();
    if (stopping >= 0)
        close(TAKE_FD(stopping));
}

char *s3_url(const char *method, const char *key, struct error *err)
{
    struct credentials credentials;
    return credentials_get(&credentials, err)
               ? NULL
               : s3_url_sign(&credentials, method, key, time(NULL), STORE_URL_SECONDS);
}

/* Returns whether another try is worth making. `err` is set whatever the answer was. */
static bool attempt(const char *key, struct http_fetch *fetch, struct error *err)
{
    AUTO_HTTP_SESSION struct http_session session = {0};
    AUTO_FREE char *url = s3_url(fetch->method, key, err);
    if (!url)
        return !strcmp(err->code, "no_capacity");
    fetch->url = url;
    int failed = http_fetch(&session, fetch, err);
    fetch->url = NULL;
    if (failed)
        fail(err, "store_unavailable", "The store cannot be reached: %s. Try again.", err->detail);
    else
        fail(err, "store_unavailable", "The store answered %s to a %s of the pack %s. Tell the operator.",
             aws_outcome(fetch, (char[AWS_OUTCOME_SIZE]){0}), fetch->method, key);
    return failed || aws_is_transient(fetch);
}

/* Returns whether the answer was 2xx. */
static bool request(const char *key, struct http_fetch *fetch, struct error *err)
{
    struct backoff backoff = BACKOFF_STORE(loop_now());
    while (attempt(key, fetch, err)) {
        double wait = backoff_next(&backoff, loop_now(), fetch->retry_after);
        if (wait < 0 || poll(&(struct pollfd){.fd = stopping, .events = POLLIN}, 1, (int)(wait * 1000)) > 0)
            break;
    }
    return fetch->status / 100 == 2;
}

void *s3_read(const char *key, size_t start, size_t size, struct error *err)
{
    struct http_fetch fetch = {.method = "GET", .start = start, .length = size};
    if (!request(key, &fetch, err) || fetch.reply_size != size)
        free(TAKE(fetch.reply));
    return fetch.reply;
}

int s3_write(const char *key, const void *data, size_t size, struct error *err)
{
    struct http_fetch fetch = {.method = "PUT", .body = data, .size = size};
    bool written = request(key, &fetch, err);
    free(fetch.reply);
    return written ? 0 : -1;
}

/* A bucket that is not found may only be misnamed, and then the object is still in the real one. */
int s3_remove(const char *key, struct error *err)
{
    struct http_fetch fetch = {.method = "DELETE"};
    bool gone = request(key, &fetch, err) || (fetch.status == 404 && !aws_is(&fetch, "NoSuchBucket"));
    free(fetch.reply);
    return gone ? 0 : -1;
}
