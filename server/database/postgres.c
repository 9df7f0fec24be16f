#include "server/database/postgres.h"

#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <math.h>
#include <string.h>

#define CONNECT_SECONDS 5
#define TURNS_CYCLE 60    /* a multiple of every usual count of hosts */
#define ANSWER_SECONDS 30 /* above the login's statement_timeout */

struct postgres {
    const char *url;
    struct postgres_events events;
    void *arg;
    PGconn *handle;
    PGresult *result;
    struct event *ready;
    struct timer *timer; /* the deadline of what is under way, or the pause before connecting */
    double pause;
    unsigned silences;
    bool connected, busy;
};

static void on_ready(int fd, short what, void *arg);

static void watch(struct postgres *postgres, short what)
{
    if (postgres->ready && postgres->connected && event_get_events(postgres->ready) == (what | EV_PERSIST))
        return;
    if (postgres->ready)
        event_free(postgres->ready);
    postgres->ready =
        must(event_new(loop, PQsocket(postgres->handle), (short)(what | EV_PERSIST), on_ready, postgres));
    event_add(postgres->ready, NULL);
}

static void disconnect(struct postgres *postgres)
{
    if (postgres->ready)
        event_free(TAKE(postgres->ready));
    PQclear(TAKE(postgres->result));
    PQfinish(TAKE(postgres->handle));
    postgres->connected = postgres->busy = false;
}

void postgres_reset(struct postgres *postgres, const char *why)
{
    static double logged_at = -60;
    if (loop_now() - logged_at > 5) { /* the whole pool fails together, and one line is enough */
        logged_at = loop_now();
        log_error("database: %.*s", (int)strcspn(why, "\n"), why);
    }
    disconnect(postgres);
    postgres->pause = fmin(postgres->pause * 2 + 0.05, 1);
    timer_set(postgres->timer, postgres->pause);
    postgres->events.on_result(postgres->arg, NULL);
}

static void on_notice(void *arg, const char *message)
{
}

/* A comma-separated setting of the URL, with `turns` items moved from its front to its back; NULL if it has
 * none. */
static char *rotated(const char *url, const char *keyword, unsigned turns)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    char *list = NULL;
    for (const PQconninfoOption *option = options; option && option->keyword && !list; option++)
        if (!strcmp(option->keyword, keyword) && option->val)
            list = xstrdup(option->val);
    PQconninfoFree(options);
    for (const char *comma; list && turns && (comma = strchr(list, ',')); turns--) {
        AUTO_FREE char *before = list;
        list = xprintf("%s,%.*s", comma + 1, (int)(comma - before), before);
    }
    return list;
}

/* libpq passes over a standby, and a host that refuses. On one that is silent it would wait, and never try
 * the next, so each attempt that runs out of time puts the next host first. */
static PGconn *dial(const struct postgres *postgres)
{
    AUTO_FREE char *hosts = rotated(postgres->url, "host", postgres->silences);
    AUTO_FREE char *addresses = rotated(postgres->url, "hostaddr", postgres->silences);
    AUTO_FREE char *ports = rotated(postgres->url, "port", postgres->silences);
    /* The URL can override what comes before it. */
    const char *names[] = {"target_session_attrs",
                           "fallback_application_name",
                           "client_encoding",
                           "keepalives_idle",
                           "keepalives_interval",
                           "tcp_user_timeout",
                           "dbname",
                           "host",
                           "hostaddr",
                           "port",
                           NULL};
    const char *values[] = {"read-write", "paddock-server", "UTF8", "10", "2", "15000", postgres->url,
                            hosts,        addresses,        ports,  NULL};
    return must(PQconnectStartParams(names, values, 1));
}

static void on_timer(void *arg)
{
    struct postgres *postgres = arg;
    if (postgres->handle) {
        postgres->silences = (postgres->silences + !postgres->connected) % TURNS_CYCLE;
        postgres_reset(postgres, postgres->connected && PQstatus(postgres->handle) == CONNECTION_BAD
                                     ? PQerrorMessage(postgres->handle)
                                     : "no answer in time");
        return;
    }
    postgres->handle = dial(postgres);
    if (PQstatus(postgres->handle) == CONNECTION_BAD) {
        postgres_reset(postgres, PQerrorMessage(postgres->handle));
        return;
    }
    PQsetNoticeProcessor(postgres->handle, on_notice, NULL);
    timer_set(postgres->timer, CONNECT_SECONDS);
    watch(postgres, EV_WRITE);
}

static void go_on_connecting(struct postgres *postgres)
{
    event_free(TAKE(postgres->ready)); /* libpq may close the socket and open another */
    PostgresPollingStatusType status = PQconnectPoll(postgres->handle);
    if (status == PGRES_POLLING_FAILED) {
        postgres_reset(postgres, PQerrorMessage(postgres->handle));
        return;
    }
    watch(postgres, status == PGRES_POLLING_WRITING ? EV_WRITE : EV_READ);
    if (status != PGRES_POLLING_OK)
        return;
    PQsetnonblocking(postgres->handle, 1);
    postgres->connected = true;
    timer_stop(postgres->timer);
    postgres->events.on_connected(postgres->arg);
}

static bool flush(struct postgres *postgres)
{
    int left = PQflush(postgres->handle);
    if (left >= 0)
        watch(postgres, left ? EV_READ | EV_WRITE : EV_READ);
    return left >= 0;
}

static void on_ready(int fd, short what, void *arg)
{
    struct postgres *postgres = arg;
    if (!postgres->connected) {
        go_on_connecting(postgres);
        return;
    }
    if (!PQconsumeInput(postgres->handle) || !flush(postgres)) {
        postgres_reset(postgres, PQerrorMessage(postgres->handle));
        return;
    }
    for (PGnotify *note; (note = PQnotifies(postgres->handle)); PQfreemem(note))
        if (postgres->events.on_notification)
            postgres->events.on_notification(note->extra);
    /* The commit comes after the rows, and can fail, so the answer is the last result. */
    while (postgres->busy && !PQisBusy(postgres->handle)) {
        PGresult *next = PQgetResult(postgres->handle), *last = postgres->result;
        postgres->result = next;
        if (!next) {
            postgres->busy = false;
            postgres->pause = 0;
            timer_stop(postgres->timer);
            postgres->events.on_result(postgres->arg, last);
        }
        PQclear(last);
    }
}

struct postgres *postgres_new(const char *url, const struct postgres_events *events, void *arg)
{
    struct postgres *postgres = xcalloc(sizeof *postgres);
    *postgres =
        (struct postgres){.url = url, .events = *events, .arg = arg, .timer = timer_new(on_timer, postgres)};
    timer_set(postgres->timer, 0);
    return postgres;
}

int postgres_backend(const struct postgres *postgres)
{
    return PQbackendPID(postgres->handle);
}

void postgres_send(struct postgres *postgres, const char *sql, bool prepared, int count,
                   const char *const *values, const int *sizes, const int *formats)
{
    bool sent = prepared ? PQsendQueryPrepared(postgres->handle, sql, count, values, sizes, formats, 1)
                         : PQsendQueryParams(postgres->handle, sql, count, NULL, values, sizes, formats, 1);
    postgres->busy = sent && flush(postgres);
    timer_set(postgres->timer, postgres->busy ? ANSWER_SECONDS : 0);
}

void postgres_free(struct postgres *postgres)
{
    if (!postgres)
        return;
    disconnect(postgres);
    timer_free(postgres->timer);
    free(postgres);
}
