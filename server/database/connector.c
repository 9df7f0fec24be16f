#include "server/database/connector.h"

#include "paddock/base/loop.h"
#include "paddock/net/database_host.h"
#include "paddock/net/database_url.h"
#include "paddock/net/resolver.h"

#include <sodium.h>
#include <string.h>

#define CONNECT_SECONDS 5 /* for each address, unless the URL has a connect_timeout */

/* clang-format off */
static const char *const defaults[] = {
    "target_session_attrs", "read-write",
    "fallback_application_name", "paddock-server",
    "client_encoding", "UTF8",
    "keepalives_idle", "10",
    "keepalives_interval", "2",
    "tcp_user_timeout", "15000",
    NULL,
};
/* clang-format on */

struct connector {
    const char *url;
    connector_done *done;
    void *arg;
    struct database_hosts hosts;
    double timeout;
    bool shuffled;

    /* How far this pass has come. */
    struct resolver_addresses addresses;
    size_t host, hosts_left, address, addresses_left;
    struct error failures;
    char last_good[RESOLVER_ADDRESS_SIZE];

    struct resolver_wait wait;
    PGconn *handle;
    struct event *ready;
    struct timer *timer; /* the deadline of the handle or, without one, the time of the next step */
};

static void on_ready(int fd, short what, void *arg);

static void watch(struct connector *connector, short what)
{
    connector->ready = must(event_new(loop, PQsocket(connector->handle), what, on_ready, connector));
    event_add(connector->ready, NULL);
}

static void hang_up(struct connector *connector)
{
    if (connector->ready)
        event_free(TAKE(connector->ready));
    PQfinish(TAKE(connector->handle));
}

/* Moves on from an address that failed, or from a name that gave none. */
static void move_on(struct connector *connector, const char *why)
{
    database_host_note_failure(&connector->failures, why);
    hang_up(connector);
    if (connector->addresses_left && --connector->addresses_left) {
        connector->address = (connector->address + 1) % connector->addresses.count;
    } else {
        connector->host = (connector->host + 1) % connector->hosts.count;
        connector->hosts_left--;
    }
    timer_set(connector->timer, 0);
}

static void on_ready(int fd, short what, void *arg)
{
    struct connector *connector = arg;
    event_free(TAKE(connector->ready)); /* libpq may close the socket and open another */
    PostgresPollingStatusType status = PQconnectPoll(connector->handle);
    if (status == PGRES_POLLING_FAILED) {
        move_on(connector, PQerrorMessage(connector->handle));
    } else if (status != PGRES_POLLING_OK) {
        watch(connector, status == PGRES_POLLING_WRITING ? EV_WRITE : EV_READ);
    } else {
        timer_stop(connector->timer);
        memcpy(connector->last_good, connector->addresses.items[connector->address], RESOLVER_ADDRESS_SIZE);
        connector->done(connector->arg, TAKE(connector->handle), NULL);
    }
}

static void on_notice(void *arg, const char *message)
{
}

static void try_address(struct connector *connector)
{
    connector->handle =
        database_host_connect(connector->url, &connector->hosts.items[connector->host],
                              connector->addresses.items[connector->address], defaults, PQconnectStartParams);
    if (PQstatus(connector->handle) == CONNECTION_BAD) {
        move_on(connector, PQerrorMessage(connector->handle));
        return;
    }
    PQsetNoticeProcessor(connector->handle, on_notice, NULL);
    timer_set(connector->timer, connector->timeout);
    watch(connector, EV_WRITE);
}

static void on_addresses(void *arg, const struct resolver_addresses *addresses, const struct error *err)
{
    struct connector *connector = arg;
    if (err) {
        move_on(connector, err->detail);
        return;
    }
    connector->addresses = *addresses;
    connector->addresses_left = addresses->count;
    connector->address = connector->shuffled ? randombytes_uniform(addresses->count) : 0;
    for (size_t i = 0; i < addresses->count && !connector->shuffled; i++)
        if (!strcmp(addresses->items[i], connector->last_good))
            connector->address = i;
    try_address(connector);
}

static void step(void *arg)
{
    struct connector *connector = arg;
    const struct database_host *host = &connector->hosts.items[connector->host];
    struct resolver_addresses known;
    if (connector->handle) {
        AUTO_FREE char *why =
            xprintf("%s (%s): no answer in time", host->name, PQhostaddr(connector->handle));
        move_on(connector, why);
    } else if (!connector->hosts_left) {
        connector->done(connector->arg, NULL, connector->failures.detail);
    } else if (connector->addresses_left) {
        try_address(connector);
    } else if (database_host_is_known(host, &known)) {
        on_addresses(connector, &known, NULL);
    } else {
        resolver_ask(&connector->wait, host->name);
    }
}

struct connector *connector_new(const char *url, connector_done *done, void *arg)
{
    AUTO_OPTIONS PQconninfoOption *options = database_url_options(url);
    long timeout = strtol(database_url_option(options, "connect_timeout"), NULL, 10);
    struct connector *connector = xcalloc(sizeof *connector);
    *connector = (struct connector){
        .url = url,
        .done = done,
        .arg = arg,
        .timeout = timeout > 0 ? (double)timeout : CONNECT_SECONDS,
        .shuffled = !strcmp(database_url_option(options, "load_balance_hosts"), "random"),
        .wait = {.done = on_addresses, .arg = connector},
        .timer = timer_new(step, connector),
    };
    if (database_host_list(options, &connector->hosts, &connector->failures))
        connector->hosts.count = 0; /* so every pass fails at once, for that reason */
    return connector;
}

void connector_start(struct connector *connector, double pause)
{
    hang_up(connector);
    resolver_cancel(&connector->wait);
    if (connector->hosts.count)
        connector->failures = (struct error){0};
    connector->hosts_left = connector->hosts.count;
    connector->addresses_left = 0;
    if (connector->shuffled)
        connector->host = randombytes_uniform(connector->hosts.count);
    timer_set(connector->timer, pause);
}

void connector_free(struct connector *connector)
{
    hang_up(connector);
    resolver_cancel(&connector->wait);
    timer_free(connector->timer);
    free(connector);
}
