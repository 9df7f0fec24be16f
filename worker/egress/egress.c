/* Each sandbox's proxy: its connections, the caps on them, and the enforcer of its policy. */
#include "worker/egress/egress.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"
#include "worker/base/settings.h"
#include "worker/egress/dial.h"
#include "worker/egress/enforcer.h"
#include "worker/egress/holds.h"
#include "worker/egress/ledger.h"
#include "worker/egress/resolver.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define PROXY_URL "http://127.0.0.1:3128"
#define NO_PROXY "localhost,127.0.0.1,::1,0.0.0.0," GUEST_HOSTNAME
#define MAX_CONNECTIONS 512
#define FEW_CONNECTIONS 16
#define MAX_REFUSALS 128 /* connections past a cap that are being told so; any more are just closed */
#define SILENCE_SECONDS 30

struct egress {
    LIST_ENTRY(egress) link;
    struct connection_set connections;
    struct enforcer *enforcer;
};

static LIST_HEAD(, egress) proxies;
static struct timer *silence;
static bool server_is_silent;
static void (*notify)(const struct egress_notice *notice);
static size_t worker_max_connections;

static void set_silent(bool silent)
{
    if (server_is_silent == silent)
        return;
    server_is_silent = silent;
    struct egress *egress;
    LIST_FOREACH (egress, &proxies, link)
        enforcer_trust_grants(egress->enforcer, !silent);
}

static void on_silence(void *arg)
{
    set_silent(true);
}

void egress_server_seen(void)
{
    timer_set(silence, SILENCE_SECONDS);
    set_silent(false);
}

int egress_open(void (*on_notice)(const struct egress_notice *notice), struct error *err)
{
    notify = on_notice;
    /* At two descriptors each, this leaves a third of them to the rest of the worker. */
    worker_max_connections = (size_t)sysconf(_SC_OPEN_MAX) / 3;
    silence = timer_new(on_silence, NULL);
    timer_set(silence, SILENCE_SECONDS);
    if (route_open(settings.pins, settings.blocks, err) < 0)
        return -1;
    return resolver_open(settings.nameservers, settings.resolv_conf, err);
}

void egress_close(void)
{
    dial_close();
    resolver_close();
    route_close();
    ledger_close();
    timer_free(TAKE(silence));
}

static void on_request(void *arg, struct connection *connection)
{
    struct egress *egress = arg;
    enforcer_decide(egress->enforcer, connection);
}

struct egress *egress_new(const char *scope_id)
{
    struct egress *egress = xcalloc(sizeof *egress);
    egress->connections = (struct connection_set){
        .ledger = ledger_new(), .on_request = on_request, .arg = egress, .on_notice = notify};
    snprintf(egress->connections.scope_id, ID_SIZE, "%s", scope_id);
    TAILQ_INIT(&egress->connections.list);
    egress->connections.holds = holds_new(&egress->connections);
    egress->enforcer = enforcer_new(&egress->connections, !server_is_silent);
    LIST_INSERT_HEAD(&proxies, egress, link);
    return egress;
}

void egress_free(struct egress *egress)
{
    if (!egress)
        return;
    TAILQ_FOREACH_SAFE (connection, &egress->connections.list, link)
        connection_drop(connection, connection->state < CONNECTION_OPEN ? "client_left" : NULL);
    enforcer_free(egress->enforcer);
    holds_free(egress->connections.holds);
    ledger_release(egress->connections.ledger);
    LIST_REMOVE(egress, link);
    free(egress);
}

void egress_set_policy(struct egress *egress, struct policy *policy)
{
    enforcer_set_policy(egress->enforcer, policy);
}

/* A client that gave up cannot be told from one that only half-closed its socket. So such a connection goes
 * on waiting for its approval, and is dropped only when another needs its place. */
static bool evict_abandoned(struct egress *egress)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &egress->connections.list, link) {
        if (connection->client_done && connection->state == CONNECTION_HELD) {
            connection_drop(connection, "client_left");
            return true;
        }
    }
    return false;
}

/* The last quarter of the worker's places is kept for sandboxes that have few. */
static bool is_full(const struct egress *egress)
{
    size_t share = connection_total() < worker_max_connections / 4 * 3 ? MAX_CONNECTIONS : FEW_CONNECTIONS;
    return egress->connections.count >= share || connection_total() >= worker_max_connections;
}

void egress_accept(struct egress *egress, struct bufferevent *guest, const char *command_id, bool interactive)
{
    if (egress->connections.count >= MAX_CONNECTIONS + MAX_REFUSALS ||
        connection_total() >= worker_max_connections + MAX_REFUSALS) {
        bufferevent_free(guest);
        return;
    }
    bool full = is_full(egress) && !evict_abandoned(egress);
    struct connection *connection = connection_new(&egress->connections, guest, command_id, interactive);
    if (!ledger_has_room(egress->connections.ledger))
        connection_refuse(connection, "record_backlog");
    else if (full)
        connection_refuse(connection, "too_many_connections");
    else
        connection_start(connection);
}

json_t *egress_variables(const struct policy *policy)
{
    static const char *const proxies_named[] = {"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"};
    AUTO_FREE char *patience = xprintf("%.0f", policy->hold_seconds + 30);
    json_t *variables = must(json_pack("{ss ss ss ss}", "no_proxy", NO_PROXY, "NO_PROXY", NO_PROXY,
                                       "NODE_USE_ENV_PROXY", "1", "PIP_DEFAULT_TIMEOUT", patience));
    for (size_t i = 0; i < COUNT(proxies_named); i++)
        json_object_set_new(variables, proxies_named[i], json_string(PROXY_URL));
    return variables;
}
