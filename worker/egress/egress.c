/* Each sandbox's proxy: its policy, the clocks that end its grants, and the caps on its connections. */
#include "worker/egress/egress.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/egress/dial.h"
#include "worker/egress/ledger.h"
#include "worker/egress/connection.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define PROXY_URL "http://127.0.0.1:3128"
#define NO_PROXY "localhost,127.0.0.1,::1"
#define MAX_CONNECTIONS 512
#define FEW_CONNECTIONS 16
#define MAX_REFUSALS 128 /* connections past a cap that are being told so; any more are just closed */
#define SILENCE_SECONDS 30

struct egress_settings egress_settings;

static LIST_HEAD(, egress) proxies;
static struct timer *silence;
static bool server_is_silent;
static size_t worker_max_connections;

static void set_silent(bool silent)
{
    if (server_is_silent == silent)
        return;
    server_is_silent = silent;
    struct egress *egress;
    LIST_FOREACH (egress, &proxies, link)
        admit_review(egress);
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

bool egress_trusts_grants(void)
{
    return !server_is_silent;
}

int egress_open(struct error *err)
{
    /* At two descriptors each, this leaves a third of them to the rest of the worker. */
    worker_max_connections = (size_t)sysconf(_SC_OPEN_MAX) / 3;
    silence = timer_new(on_silence, NULL);
    timer_set(silence, SILENCE_SECONDS);
    if (route_open(egress_settings.pins, egress_settings.blocks, err) < 0)
        return -1;
    return dial_open(egress_settings.nameservers, egress_settings.resolv_conf, err);
}

void egress_close(void)
{
    dial_close();
    route_close();
    ledger_close_all();
    timer_free(TAKE(silence));
}

static void review(void *arg)
{
    struct egress *egress = arg;
    /* Read first: a grant that ends during the review must still get its turn. */
    double now = loop_now();
    double next = policy_next_expiry(egress->policy, now);
    if (isfinite(next))
        timer_set(egress->expiry, next - now);
    admit_review(egress);
}

struct egress *egress_new(const char *scope_id)
{
    struct egress *egress = xcalloc(sizeof *egress);
    snprintf(egress->scope_id, ID_SIZE, "%s", scope_id);
    egress->expiry = timer_new(review, egress);
    egress->ledger = ledger_new();
    TAILQ_INIT(&egress->connections);
    LIST_INSERT_HEAD(&proxies, egress, link);
    return egress;
}

void egress_free(struct egress *egress)
{
    if (!egress)
        return;
    TAILQ_FOREACH_SAFE (connection, &egress->connections, link)
        connection_drop(connection, connection->state < CONNECTION_OPEN ? "client_left" : NULL);
    admit_forget(egress);
    ledger_release(egress->ledger);
    timer_free(egress->expiry);
    policy_free(egress->policy);
    LIST_REMOVE(egress, link);
    free(egress);
}

void egress_set_policy(struct egress *egress, struct policy *policy)
{
    if (policy && !policy_replace(&egress->policy, policy))
        return;
    egress->policy_is_void = !policy;
    review(egress);
}

/* A client that gave up looks like one that only half-closed, so such a one is held until its place is
 * needed. */
static bool evict_abandoned(struct egress *egress)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &egress->connections, link) {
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
    return egress->connection_count >= share || connection_total() >= worker_max_connections;
}

void egress_accept(struct egress *egress, struct bufferevent *guest, const char *command_id, bool interactive)
{
    if (egress->connection_count >= MAX_CONNECTIONS + MAX_REFUSALS ||
        connection_total() >= worker_max_connections + MAX_REFUSALS) {
        bufferevent_free(guest);
        return;
    }
    bool full = is_full(egress) && !evict_abandoned(egress);
    struct connection *connection = connection_new(egress, guest, command_id, interactive);
    if (!ledger_has_room(egress->ledger))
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
