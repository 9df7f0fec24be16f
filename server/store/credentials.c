#include "server/store/credentials.h"

#include "paddock/base/backoff.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "server/base/offload.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#define FILE_SECONDS 2
#define UNKNOWN_LIFE_SECONDS 300
/* A presigned URL ends with the credentials that signed it, so these are replaced while they outlast any URL.
 */
#define AHEAD_SECONDS 1200

static struct credential_source source;
static const char *region;
static int kind;
static struct timer *timer; /* NULL once closed */
static struct backoff backoff = {.first = 1, .longest = 60, .give_up_at = INFINITY};
static struct error last_failure;
static struct credentials loaded; /* belongs to the thread while it runs */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct credentials current;
static bool tried;

int credentials_get(struct credentials *copy, struct error *err)
{
    pthread_mutex_lock(&lock);
    *copy = current;
    bool first = !tried;
    pthread_mutex_unlock(&lock);
    if (first)
        return fail(err, "no_capacity",
                    "The server is still getting its store's credentials. Try again shortly.");
    if (!*copy->access_key || (copy->expires && copy->expires <= time(NULL)))
        return fail(
            err, "store_unavailable",
            "The server has no valid credentials for its store. Tell the operator; its log says why.");
    return 0;
}

static void publish(const struct credentials *fresh)
{
    pthread_mutex_lock(&lock);
    if (fresh)
        current = *fresh;
    tried = true;
    pthread_mutex_unlock(&lock);
}

static double seconds_until_refresh(void)
{
    double left = difftime(loaded.expires, time(NULL));
    if (!loaded.expires)
        return kind == CREDENTIALS_FILE ? FILE_SECONDS : UNKNOWN_LIFE_SECONDS;
    return fmax(fmax(left - AHEAD_SECONDS, left / 2), 1);
}

static int load(void *arg, struct error *err)
{
    if (credential_source_load(&source, region, &loaded, err))
        return -1;
    if (loaded.expires && loaded.expires <= time(NULL))
        return fail(err, "store_unavailable",
                    "the bucket's new credentials have already expired; check the clock");
    return 0;
}

/* After a failure the old credentials stay in use, for as long as they last. */
static void on_loaded(void *arg, const struct error *err)
{
    if (!timer)
        return;
    publish(err ? NULL : &loaded);
    if (err && strcmp(err->detail, last_failure.detail) != 0)
        log_error("%s; trying again", err->detail);
    else if (!err && backoff.failures)
        log_info("got the bucket's credentials");
    last_failure = err ? *err : (struct error){0};
    if (!err)
        backoff.failures = 0;
    timer_set(timer, err ? backoff_next(&backoff, loop_now(), 0) : seconds_until_refresh());
}

static void refresh(void *arg)
{
    offload_start(OFFLOAD_STORE, "credentials", load, on_loaded, NULL);
}

int credentials_open(const struct credential_source *given, const char *its_region, struct error *err)
{
    source = *given;
    region = its_region;
    if ((kind = credential_source_check(&source, err)) < 0)
        return -1;
    if (kind != CREDENTIALS_FIXED) {
        timer = timer_new(refresh, NULL);
        timer_set(timer, 0);
    } else if (load(NULL, err)) {
        return -1;
    } else {
        publish(&loaded);
    }
    return 0;
}

void credentials_close(void)
{
    timer_free(TAKE(timer));
}
