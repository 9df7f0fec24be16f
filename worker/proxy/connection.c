#include "worker/proxy/connection.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/net/lookup.h"
#include "paddock/net/relay.h"
#include "paddock/net/tcp.h"
#include "paddock/protocol/local_request.h"
#include "worker/proxy/dial.h"
#include "worker/proxy/exchange.h"
#include "worker/proxy/hello.h"
#include "worker/proxy/holds.h"
#include "worker/proxy/ledger.h"
#include "worker/proxy/listener.h"
#include "worker/proxy/parent.h"
#include "worker/proxy/refusal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define REQUEST_SECONDS 30  /* for the head, and again for the TLS hello */
#define TURN_AWAY_SECONDS 1 /* for the head of a connection that will be refused anyway */
#define DIAL_SECONDS 60
#define IDLE_SECONDS 3600
#define CLOSING_SECONDS 2   /* for the client to hang up, once it has been sent everything */
#define FAST_CONNECTIONS 16 /* past this many, a sandbox's new tunnels get small buffers */
#define ANNOUNCE_SECONDS 3  /* an open connection that is older than this is shown in the database */
#define PROGRESS_SECONDS 30 /* the longest between two updates of its row */
#define DELIVERY_SECONDS 1  /* between checks that a client has read its last bytes */
#define LEFT_TO_KERNEL (4 * KIB)

static size_t total;

static void on_client_data(struct bufferevent *client, void *arg);
static void on_client_event(struct bufferevent *client, short what, void *arg);

static void leave_hold(const struct connection *connection)
{
    if (connection->state == CONNECTION_HELD)
        holds_changed(connection->set->holds);
}

static void enter(struct connection *connection, enum connection_state state, double seconds)
{
    leave_hold(connection);
    connection->state = state;
    timer_set(connection->deadline, seconds);
}

struct traffic {
    uint64_t sent, received;
};

static struct traffic traffic(const struct connection *connection)
{
    if (connection->exchange)
        return (struct traffic){exchange_sent(connection->exchange), exchange_received(connection->exchange)};
    if (!connection->relay)
        return (struct traffic){0};
    return (struct traffic){.sent = relay_sent(connection->relay),
                            .received = relay_received(connection->relay)};
}

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *describe(const struct connection *connection, bool open)
{
    struct traffic bytes = traffic(connection);
    return must(json_pack("{ss ss ss ss? ss si sb ss? ss? ss? ss? sI sI sf sf sb}", "kind", "egress", "id",
                          connection->id, "scope_id", connection->set->scope_id, "command_id",
                          or_null(connection->command_id), "host", connection->head.host, "port",
                          connection->head.port, "allowed", connection->state == CONNECTION_OPEN, "reason",
                          connection->reason, "approval_id", or_null(connection->approval_id), "grant_id",
                          or_null(connection->grant_id), "address", or_null(connection->address),
                          "bytes_sent", (json_int_t)bytes.sent, "bytes_received", (json_int_t)bytes.received,
                          "started_at", connection->started_at, "ended_at", loop_wall_clock(), "open", open));
}

static void tell_command(const struct connection *connection, const char *reason, const char *approval_id)
{
    const struct request *request = connection->exchange ? exchange_request(connection->exchange) : NULL;
    AUTO_FREE char *path = request && request->path ? must(strndup(request->path, NOTICE_PATH_MAX)) : NULL;
    if (*connection->command_id && *connection->head.host)
        parent_tell(&(struct egress_notice){connection->set->scope_id, connection->command_id,
                                            connection->head.host, connection->head.port, reason,
                                            or_null(approval_id), path ? request->head->method : NULL, path});
}

/* Updates an open connection's row. The interval doubles each time, so a short connection costs few writes,
 * and a crash loses the byte counts of at most the second half of its life.
 */
static void note_progress(void *arg)
{
    struct connection *connection = arg;
    double age = loop_now() - connection->opened_at;
    ledger_update(connection->row, describe(connection, true), age > ANNOUNCE_SECONDS);
    timer_set(connection->progress, fmin(fmax(age, 1), PROGRESS_SECONDS));
}

/* Records the connection, and closes its side towards the origin. A client that never sent a request has no
 * `reason`, and is not recorded. */
static void conclude(struct connection *connection)
{
    if (connection->state != CONNECTION_CLOSING && connection->reason &&
        (connection->row ||
         (!connection->set->records_full && strcmp(connection->reason, "record_backlog") != 0 &&
          ledger_has_room(connection->set->ledger))))
        ledger_end(connection->set->ledger, TAKE(connection->row), describe(connection, false));
    timer_free(TAKE(connection->progress));
    dial_cancel(TAKE(connection->dial));
    relay_free(TAKE(connection->relay));
    if (connection->origin >= 0)
        close(TAKE_FD(connection->origin));
}

void connection_drop(struct connection *connection, const char *reason)
{
    if (reason && connection->state != CONNECTION_HEAD)
        connection->reason = reason;
    leave_hold(connection);
    conclude(connection);
    if (connection->exchange && exchange_request(connection->exchange)->state == REQUEST_HELD)
        holds_changed(connection->set->holds);
    exchange_free(connection->exchange);
    share_cancel(&connection->review);
    if (connection->client)
        bufferevent_free(connection->client);
    evbuffer_free(connection->request);
    timer_free(connection->deadline);
    timer_free(connection->delivery);
    TAILQ_REMOVE(&connection->set->list, connection, link);
    connection->set->count--;
    total--;
    free(connection);
}

static void on_flushed(struct bufferevent *client, void *arg)
{
    struct connection *connection = arg;
    shutdown(bufferevent_getfd(client), SHUT_WR);
    timer_set(connection->deadline, connection->client_done ? 0 : CLOSING_SECONDS);
}

/* Closing a socket with unread input could lose the answer, so the input is read and dropped for a while. */
static void close_gently(struct connection *connection)
{
    conclude(connection);
    enter(connection, CONNECTION_CLOSING, IDLE_SECONDS);
    bufferevent_setcb(connection->client, on_client_data, on_flushed, on_client_event, connection);
    bufferevent_enable(connection->client, EV_READ | EV_WRITE);
    if (evbuffer_get_length(bufferevent_get_output(connection->client)) == 0)
        on_flushed(connection->client, connection);
}

static void refuse_with(struct connection *connection, const char *reason, const char *detail)
{
    static const unsigned char tls_access_denied[] = {21, 3, 3, 0, 2, 2, 49};
    if (connection->exchange) {
        exchange_refuse(connection->exchange, reason, detail);
        return;
    }
    connection->reason = reason;
    tell_command(connection, reason, connection->approval_id);
    if (connection->relay) {
        connection_drop(connection, NULL);
        return;
    }
    if (connection->state == CONNECTION_HELLO)
        bufferevent_write(connection->client, tls_access_denied, sizeof tls_access_denied);
    else
        refusal_write(&(struct refusal){reason, connection->head.host, connection->approval_id,
                                        connection->head.port, detail},
                      bufferevent_get_output(connection->client));
    close_gently(connection);
}

void connection_refuse(struct connection *connection, const char *reason)
{
    refuse_with(connection, reason, NULL);
}

/* After a close, the kernel keeps a socket's unread bytes in the host's memory, where no limit applies. So
 * the connection stays open, and counts towards its sandbox's cap, until the client has read them. */
static void on_end(void *arg)
{
    struct connection *connection = arg;
    if (tcp_undelivered(connection->client_socket) <= LEFT_TO_KERNEL) {
        connection_drop(connection, NULL);
        return;
    }
    if (!connection->delivery)
        connection->delivery = timer_new(on_end, connection);
    timer_set(connection->delivery, DELIVERY_SECONDS);
}

static void on_http_request(void *arg)
{
    struct connection *connection = arg;
    connection->set->on_http_request(connection->set->arg, connection);
}

static void on_http_news(void *arg, const char *reason, const char *approval_id)
{
    const struct connection *connection = arg;
    if (*approval_id)
        holds_changed(connection->set->holds);
    tell_command(connection, reason, *approval_id ? approval_id : connection->approval_id);
}

static void on_http_over(void *arg, const char *reason)
{
    struct connection *connection = arg;
    if (reason)
        connection->reason = reason;
    if (reason && !strcmp(reason, "client_left"))
        holds_changed(connection->set->holds);
    conclude(connection);
    enter(connection, CONNECTION_CLOSING, IDLE_SECONDS);
}

static void start_exchange(struct connection *connection)
{
    const struct exchange_setting setting = {.scope_id = connection->set->scope_id,
                                             .connection_id = connection->id,
                                             .command_id = connection->command_id,
                                             .host = connection->head.host,
                                             .port = connection->head.port,
                                             .is_https = connection->head.is_https,
                                             .pin = connection->pinned ? &connection->pin : NULL,
                                             .log = connection->set->requests,
                                             .share = connection->set->share,
                                             .on_request = on_http_request,
                                             .on_news = on_http_news,
                                             .on_over = on_http_over,
                                             .on_end = on_end,
                                             .arg = connection};
    evbuffer_prepend_buffer(bufferevent_get_input(connection->client), connection->request);
    connection->exchange = exchange_new(&setting, TAKE(connection->client), TAKE_FD(connection->origin));
}

static void start_relay(struct connection *connection, struct bufferevent *far)
{
    connection->relay = relay_new(TAKE(connection->client), far, on_end, connection);
    if (connection->set->count > FAST_CONNECTIONS)
        relay_limit(connection->relay, 16 * KIB);
}

static void start_carrying(struct connection *connection)
{
    enter(connection, CONNECTION_OPEN, IDLE_SECONDS);
    connection->opened_at = loop_now();
    connection->progress = timer_new(note_progress, connection);
    note_progress(connection);
    if (!connection->head.tunnel || connection->inspected) {
        start_exchange(connection);
        return;
    }
    start_relay(connection,
                must(bufferevent_socket_new(loop, TAKE_FD(connection->origin), BEV_OPT_CLOSE_ON_FREE)));
}

static void read_hello(struct connection *connection)
{
    struct evbuffer *in = bufferevent_get_input(connection->client);
    char name[HOST_SIZE];
    int found = hello_server_name(evbuffer_pullup(in, -1), evbuffer_get_length(in), name);
    if (found > 0 && strcmp(name, connection->head.host) == 0)
        start_carrying(connection);
    else if (found > 0)
        connection_refuse(connection, "sni_mismatch");
    else if (found < 0 || connection->client_done)
        connection_refuse(connection, "sni_missing");
}

static void tell_established(struct bufferevent *client)
{
    static const char answer[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    ssize_t sent = send(bufferevent_getfd(client), answer, strlen(answer), 0);
    if (sent < (ssize_t)strlen(answer))
        bufferevent_write(client, answer + MAX(sent, 0), strlen(answer) - MAX(sent, 0));
}

static void on_dialed(void *arg, const struct dial_result *result)
{
    struct connection *connection = arg;
    connection->dial = NULL;
    memcpy(connection->address, result->address, ADDRESS_TEXT_SIZE);
    if (result->fd < 0) {
        connection_refuse(connection, connection->pin_withheld ? "pin_needs_rule" : result->reason);
        return;
    }
    connection->origin = result->fd;
    if (connection->head.tunnel)
        tell_established(connection->client);
    if (!connection->head.tunnel || connection->head.port != 443) {
        start_carrying(connection);
        return;
    }
    enter(connection, CONNECTION_HELLO, REQUEST_SECONDS);
    bufferevent_enable(connection->client, EV_READ);
    read_hello(connection);
}

void connection_dial(struct connection *connection, const struct endpoint *pin, bool may_use_pin)
{
    if (!lookup_has_room(connection->set->scope_id)) {
        connection_refuse(connection, "too_many_connections");
        return;
    }
    if (connection->set->has_held) /* its command may have been told that it was held */
        tell_command(connection, NULL, connection->approval_id);
    connection->pinned = pin && may_use_pin;
    if (pin)
        connection->pin = *pin;
    connection->pin_withheld = pin && !may_use_pin;
    enter(connection, CONNECTION_DIALING, DIAL_SECONDS);
    connection->dial = dial_start(connection->set->scope_id, connection->head.host, connection->head.port,
                                  may_use_pin ? pin : NULL, on_dialed, connection);
}

void connection_wait(struct connection *connection, enum connection_state state, double seconds)
{
    connection->reason = state == CONNECTION_HELD ? "approval_pending" : "server_unreachable";
    enter(connection, state, seconds);
    if (state != CONNECTION_HELD)
        return;
    connection->set->has_held = true;
    ledger_update(connection->row, describe(connection, true), false);
    tell_command(connection, connection->reason, connection->approval_id);
}

static bool is_local(struct evbuffer *in)
{
    char text[LOCAL_REQUEST_MAX + 1];
    struct local_request request;
    text[evbuffer_copyout(in, text, LOCAL_REQUEST_MAX)] = '\0';
    return local_request_parse(text, &request);
}

/* Only the guest can reach the sandbox's own addresses. */
static void carry_to_guest(struct connection *connection)
{
    struct bufferevent *guest = listener_dial_guest(connection->set->listener, connection->client_port);
    if (!guest) {
        connection_refuse(connection, "too_many_connections");
        return;
    }
    enter(connection, CONNECTION_LOCAL, IDLE_SECONDS);
    start_relay(connection, guest);
}

static void read_head(struct connection *connection)
{
    struct evbuffer *in = bufferevent_get_input(connection->client);
    if (connection->client_port && !connection->scanned && !connection->reason && is_local(in)) {
        carry_to_guest(connection);
        return;
    }
    size_t size = message_measure_head(in, &connection->scanned);
    if (size == 0) {
        if (connection->scanned >= MESSAGE_HEAD_MAX)
            connection_refuse(connection, "head_too_large");
        return;
    }
    struct error err;
    int result = head_take(in, &connection->head, connection->request, &err);
    if (connection->reason) { /* it is being turned away */
        connection_refuse(connection, connection->reason);
        return;
    }
    if (result < 0) {
        refuse_with(connection, refusal_reason(err.code), err.detail);
        return;
    }
    if (connection->set->records_full) {
        connection_refuse(connection, "record_quota");
        return;
    }
    /* Even the lookup of its name tells the outside something, so the row comes first. */
    connection->row = ledger_begin(connection->set->ledger, describe(connection, true));
    if (connection->row)
        connection->set->on_request(connection->set->arg, connection);
    else
        connection_refuse(connection, "record_backlog");
}

static void on_client_data(struct bufferevent *client, void *arg)
{
    struct connection *connection = arg;
    struct evbuffer *in = bufferevent_get_input(client);
    if (connection->state == CONNECTION_HEAD)
        read_head(connection);
    else if (connection->state == CONNECTION_HELLO)
        read_hello(connection);
    else if (connection->state == CONNECTION_CLOSING)
        evbuffer_drain(in, evbuffer_get_length(in));
    else if (evbuffer_get_length(in) >= HELLO_LIMIT)
        bufferevent_disable(client, EV_READ); /* the rest waits in the socket until it may go on */
}

/* A client that half-closes after its request is still waiting for the answer. */
static void on_client_event(struct bufferevent *client, short what, void *arg)
{
    struct connection *connection = arg;
    connection->client_done = true;
    leave_hold(connection);
    if (what != (BEV_EVENT_EOF | BEV_EVENT_READING))
        connection_drop(connection, connection->state < CONNECTION_OPEN ? "client_left" : NULL);
    else if (connection->state == CONNECTION_HEAD && connection->scanned == 0)
        connection_drop(connection, NULL);
    else if (connection->state == CONNECTION_HEAD)
        refuse_with(connection, "bad_request", "the request ended before its blank line");
    else if (connection->state == CONNECTION_HELLO)
        read_hello(connection);
    else if (connection->state == CONNECTION_CLOSING &&
             evbuffer_get_length(bufferevent_get_output(client)) == 0)
        timer_set(connection->deadline, 0);
}

static void on_deadline(void *arg)
{
    static const char *const reasons[] = {
        [CONNECTION_HEAD] = "request_timeout",
        [CONNECTION_ASKING] = "server_unreachable",
        [CONNECTION_HELD] = "approval_pending",
        [CONNECTION_DIALING] = "connect_failed",
        [CONNECTION_HELLO] = "sni_missing",
        [CONNECTION_OPEN] = "idle",
        [CONNECTION_CLOSING] = NULL,
        [CONNECTION_LOCAL] = NULL,
    };
    struct connection *connection = arg;
    struct traffic bytes = traffic(connection);
    if (bytes.sent + bytes.received > connection->bytes_at_last_look) {
        connection->bytes_at_last_look = bytes.sent + bytes.received;
        timer_set(connection->deadline, IDLE_SECONDS);
    } else if (connection->state >= CONNECTION_OPEN) {
        connection_drop(connection, reasons[connection->state]);
    } else {
        bool is_turned_away = connection->state == CONNECTION_HEAD && connection->reason;
        connection_refuse(connection, is_turned_away ? connection->reason : reasons[connection->state]);
    }
}

struct connection *connection_new(struct connection_set *set, struct bufferevent *client,
                                  const char *command_id, bool interactive)
{
    struct connection *connection = xcalloc(sizeof *connection);
    *connection =
        (struct connection){.set = set,
                            .deadline = timer_new(on_deadline, connection),
                            .interactive = interactive,
                            .request = must(evbuffer_new()),
                            .started_at = loop_wall_clock(),
                            .client = client,
                            .client_socket = bufferevent_getfd(client),
                            .review = {.run = on_http_request, .arg = connection, .is_urgent = true},
                            .origin = -1};
    id_random(connection->id);
    if (id_valid(command_id))
        memcpy(connection->command_id, command_id, ID_SIZE);
    TAILQ_INSERT_TAIL(&set->list, connection, link);
    set->count++;
    total++;
    enter(connection, CONNECTION_HEAD, REQUEST_SECONDS);
    bufferevent_setcb(client, on_client_data, NULL, on_client_event, connection);
    bufferevent_set_timeouts(client, NULL, NULL);
    bufferevent_setwatermark(client, EV_READ | EV_WRITE, 0, 0);
    bufferevent_enable(client, EV_READ);
    return connection;
}

void connection_start(struct connection *connection)
{
    read_head(connection);
}

void connection_turn_away(struct connection *connection, const char *reason)
{
    connection->reason = reason;
    timer_set(connection->deadline, TURN_AWAY_SECONDS);
    read_head(connection);
}

void connection_review_request(struct connection *connection)
{
    share_run(connection->set->share, &connection->review);
}

size_t connection_total(void)
{
    return total;
}
