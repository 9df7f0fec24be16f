#include "server/database/postgres.h"

#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "server/database/connector.h"

#include <math.h>
#include <string.h>

#define ANSWER_SECONDS 30 /* above the login's statement_timeout */

struct postgres {
    struct connector *connector;
    struct postgres_events events;
    void *arg;
    PGconn *handle;
    PGresult *result;
    struct event *ready;
    struct timer *timer; /* the deadline of the statement that is under way */
    double pause;
    bool busy;
};

static void on_ready(int fd, short what, void *arg);

static void watch(struct postgres *postgres, short what)
{
    if (postgres->ready && event_get_events(postgres->ready) == (what | EV_PERSIST))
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
    postgres->busy = false;
    timer_stop(postgres->timer);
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
    connector_start(postgres->connector, postgres->pause);
    postgres->events.on_result(postgres->arg, NULL);
}

static void on_timer(void *arg)
{
    struct postgres *postgres = arg;
    postgres_reset(postgres, PQstatus(postgres->handle) == CONNECTION_BAD ? PQerrorMessage(postgres->handle)
                                                                          : "no answer in time");
}

static void on_connection(void *arg, PGconn *handle, const char *why)
{
    struct postgres *postgres = arg;
    if (!handle) {
        postgres_reset(postgres, why);
        return;
    }
    postgres->handle = handle;
    PQsetnonblocking(handle, 1);
    watch(postgres, EV_READ);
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
    *postgres = (struct postgres){.connector = connector_new(url, on_connection, postgres),
                                  .events = *events,
                                  .arg = arg,
                                  .timer = timer_new(on_timer, postgres)};
    connector_start(postgres->connector, 0);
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
    connector_free(postgres->connector);
    timer_free(postgres->timer);
    free(postgres);
}
