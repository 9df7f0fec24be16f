#include "worker/proxy/proxy.h"

#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "worker/proxy/enforcer.h"
#include "worker/proxy/holds.h"
#include "worker/proxy/ledger.h"
#include "worker/proxy/listener.h"
#include "worker/proxy/refusal.h"
#include "worker/proxy/request_log.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_CONNECTIONS 512
#define FEW_CONNECTIONS 16
#define MAX_REFUSALS 128 /* connections past a cap that are being told so; any more are not read */
#define SILENCE_SECONDS 30

struct proxy {
    LIST_ENTRY(proxy) link;
    struct connection_set connections;
    struct enforcer *enforcer;
};

static LIST_HEAD(, proxy) proxies;
static struct timer *silence;
static bool server_is_silent, is_replacement;
static struct map by_scope;
static size_t worker_max_connections;

static void set_silent(bool silent)
{
    if (server_is_silent == silent)
        return;
    server_is_silent = silent;
    struct proxy *proxy;
    LIST_FOREACH (proxy, &proxies, link)
        enforcer_trust_grants(proxy->enforcer, !silent);
}

static void on_silence(void *arg)
{
    set_silent(true);
}

void proxy_server_seen(double at)
{
    double left = at + SILENCE_SECONDS - loop_now();
    timer_set(silence, fmax(left, 0));
    set_silent(left <= 0);
}

void proxy_open(bool replaces)
{
    is_replacement = replaces;
    /* At two descriptors each, this leaves a third of them for lookups and refusals. */
    worker_max_connections = (size_t)sysconf(_SC_OPEN_MAX) / 3;
    silence = timer_new(on_silence, NULL);
}

static void on_request(void *arg, struct connection *connection)
{
    struct proxy *proxy = arg;
    enforcer_decide(proxy->enforcer, connection);
}

static void on_http_request(void *arg, struct connection *connection)
{
    struct proxy *proxy = arg;
    enforcer_decide_request(proxy->enforcer, connection);
}

static struct proxy *find_or_make(const char *scope_id)
{
    struct proxy *proxy = map_get(&by_scope, scope_id);
    if (proxy)
        return proxy;
    proxy = xcalloc(sizeof *proxy);
    proxy->connections = (struct connection_set){.ledger = ledger_new(),
                                                 .requests = request_log_new(scope_id),
                                                 .share = share_new(),
                                                 .has_held = is_replacement,
                                                 .on_request = on_request,
                                                 .on_http_request = on_http_request,
                                                 .arg = proxy};
    snprintf(proxy->connections.scope_id, ID_SIZE, "%s", scope_id);
    TAILQ_INIT(&proxy->connections.list);
    proxy->connections.holds = holds_new(&proxy->connections);
    proxy->enforcer = enforcer_new(&proxy->connections, !server_is_silent);
    LIST_INSERT_HEAD(&proxies, proxy, link);
    map_put(&by_scope, proxy->connections.scope_id, proxy);
    return proxy;
}

void proxy_forget(const char *scope_id)
{
    struct proxy *proxy = map_get(&by_scope, scope_id);
    if (!proxy)
        return;
    TAILQ_FOREACH_SAFE (connection, &proxy->connections.list, link)
        connection_drop(connection, connection->state < CONNECTION_OPEN ? "client_left" : NULL);
    listener_free(proxy->connections.listener);
    enforcer_free(proxy->enforcer);
    share_free(proxy->connections.share);
    holds_free(proxy->connections.holds);
    ledger_release(proxy->connections.ledger);
    request_log_release(proxy->connections.requests);
    LIST_REMOVE(proxy, link);
    map_remove(&by_scope, proxy->connections.scope_id);
    free(proxy);
}

void proxy_close(void)
{
    while (!LIST_EMPTY(&proxies))
        proxy_forget(LIST_FIRST(&proxies)->connections.scope_id);
}

void proxy_set_policy(const char *scope_id, struct policy *policy)
{
    enforcer_set_policy(find_or_make(scope_id)->enforcer, policy);
}

/* A client that gave up cannot be told from one that only half-closed its socket. So such a connection goes
 * on waiting for its approval, and is dropped only when another needs its place. */
static bool evict_abandoned(struct proxy *proxy)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &proxy->connections.list, link) {
        if (connection->client_done && connection->state == CONNECTION_HELD) {
            connection_drop(connection, "client_left");
            return true;
        }
    }
    return false;
}

/* Makes room for a refusal, by dropping a connection that has had its whole answer. */
static bool evict_answered(struct proxy *proxy)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &proxy->connections.list, link) {
        if (connection->state == CONNECTION_CLOSING && connection->client &&
            !evbuffer_get_length(bufferevent_get_output(connection->client))) {
            connection_drop(connection, NULL);
            return true;
        }
    }
    return false;
}

static void refuse_unread(struct bufferevent *client)
{
    struct evbuffer *answer = must(evbuffer_new());
    refusal_write(&(struct refusal){.reason = "too_many_connections", .host = "", .approval_id = ""}, answer);
    evbuffer_write(answer, bufferevent_getfd(client));
    evbuffer_free(answer);
    bufferevent_free(client);
}

/* The last quarter of the worker's places is kept for sandboxes that have few. */
static bool is_full(const struct proxy *proxy)
{
    size_t share = connection_total() < worker_max_connections / 4 * 3 ? MAX_CONNECTIONS : FEW_CONNECTIONS;
    return proxy->connections.count >= share || connection_total() >= worker_max_connections;
}

static void admit(void *arg, struct bufferevent *client, int client_port, const char *command_id,
                  bool interactive)
{
    struct proxy *proxy = arg;
    bool overflows = proxy->connections.count >= MAX_CONNECTIONS + MAX_REFUSALS ||
                     connection_total() >= worker_max_connections + MAX_REFUSALS;
    if (overflows && !evict_answered(proxy)) {
        refuse_unread(client);
        return;
    }
    bool full = is_full(proxy) && !evict_abandoned(proxy);
    struct connection *connection = connection_new(&proxy->connections, client, command_id, interactive);
    connection->client_port = client_port;
    if (!ledger_has_room(proxy->connections.ledger))
        connection_turn_away(connection, "record_backlog");
    else if (full)
        connection_turn_away(connection, "too_many_connections");
    else
        connection_start(connection);
}

void proxy_accept(const char *scope_id, struct bufferevent *guest, const char *command_id, bool interactive)
{
    admit(find_or_make(scope_id), guest, 0, command_id, interactive);
}

static void drop_listener(void *arg)
{
    struct proxy *proxy = arg;
    listener_free(TAKE(proxy->connections.listener));
}

void proxy_listen(const char *scope_id, int socket, int link)
{
    static const struct listener_events events = {.on_connection = admit, .on_end = drop_listener};
    struct proxy *proxy = find_or_make(scope_id);
    drop_listener(proxy);
    proxy->connections.listener = listener_new(proxy->connections.scope_id, socket, link, &events, proxy);
}
