#include "common/http/link_private.h"

#include "paddock/base/error_json.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/http/link_server.h"
#include "paddock/net/relay.h"
#include "paddock/net/tcp.h"
#include "paddock/protocol/version.h"

#include <poll.h>
#include <string.h>

#define ANSWER_MAX (32 * MIB)
#define KEPT_MAX 256
#define KEPT_SECONDS 30

struct kept {
    TAILQ_ENTRY(kept) link;
    struct link_peer *peer;
    struct bufferevent *connection;
    char mark[ID_SIZE]; /* it is not used until the peer has sent this back */
};

struct exchange {
    TAILQ_ENTRY(exchange) link;
    struct link_peer *peer;
    struct evbuffer *request;
    struct bufferevent *connection;
    struct timer *deadline;
    double seconds;
    void (*done)(void *arg, const struct http_reply *reply);
    void *arg;
};

static TAILQ_HEAD(kept_list, kept) kept_links = TAILQ_HEAD_INITIALIZER(kept_links); /* the newest first */
static TAILQ_HEAD(, exchange) exchanges = TAILQ_HEAD_INITIALIZER(exchanges);
static size_t kept_count, parse_limit;

struct link_peer *link_peer_new(const char *url, const char *token)
{
    struct link_peer *peer = xcalloc(sizeof *peer + strlen(url) + strlen(token) + 2);
    char *second = stpcpy(peer->text, url) + 1;
    peer->url = peer->text;
    peer->token = memcpy(second, token, strlen(token) + 1);
    return peer;
}

static struct bufferevent *unkeep(struct kept *kept)
{
    struct bufferevent *connection = kept->connection;
    TAILQ_REMOVE(&kept_links, kept, link);
    kept_count--;
    free(kept->peer);
    free(kept);
    return connection;
}

static void on_kept_event(struct bufferevent *connection, short what, void *arg)
{
    bufferevent_free(unkeep(arg));
}

/* After a stream, a link is reused only once the worker has echoed a random mark. Until then, what arrives
 * may have come from a sandbox. The sandbox never sees the mark, so it cannot forge the echo and get its own
 * bytes to the link's next user. */
static void on_kept_read(struct bufferevent *connection, void *arg)
{
    struct kept *kept = arg;
    struct evbuffer *in = bufferevent_get_input(connection);
    AUTO_FRAME struct frame frame = {0};
    struct error err;
    int taken = *kept->mark ? frame_take(in, KIB, &frame, &err) : -1;
    if (taken > 0 && json_is(frame.head, "done", kept->mark) && !evbuffer_get_length(in))
        *kept->mark = '\0';
    else if (taken)
        bufferevent_free(unkeep(kept));
}

/* Takes `peer`. */
static void keep(struct link_peer *peer, struct bufferevent *connection, const char *mark)
{
    struct kept *kept = xcalloc(sizeof *kept);
    *kept = (struct kept){.peer = peer, .connection = connection};
    snprintf(kept->mark, sizeof kept->mark, "%s", mark);
    TAILQ_INSERT_HEAD(&kept_links, kept, link);
    if (++kept_count > KEPT_MAX)
        bufferevent_free(unkeep(TAILQ_LAST(&kept_links, kept_list)));
    tcp_limit_stalls(bufferevent_getfd(connection), LINK_STALL_SECONDS);
    bufferevent_setcb(connection, on_kept_read, NULL, on_kept_event, kept);
    bufferevent_set_timeouts(connection, &(struct timeval){.tv_sec = KEPT_SECONDS}, NULL);
    bufferevent_enable(connection, EV_READ);
    if (evbuffer_get_length(bufferevent_get_input(connection)))
        on_kept_read(connection, kept);
}

void link_finish(const struct link_peer *peer, struct bufferevent *link)
{
    char mark[ID_SIZE];
    id_random(mark);
    json_auto_t *head = json_pack("{s:s}", "done", mark);
    frame_add(bufferevent_get_output(link), head, NULL, 0);
    keep(link_peer_new(peer->url, peer->token), link, mark);
}

void link_allow_stalls(struct bufferevent *link)
{
    tcp_limit_stalls(bufferevent_getfd(link), 0);
}

/* An idle link that is readable is being closed by its peer, though the loop may not have noticed yet. */
static bool can_serve(const struct kept *kept, const struct link_peer *peer)
{
    return !*kept->mark && !strcmp(kept->peer->url, peer->url) && !strcmp(kept->peer->token, peer->token) &&
           !poll(&(struct pollfd){.fd = bufferevent_getfd(kept->connection), .events = POLLIN}, 1, 0);
}

void link_take(const struct link_peer *peer, link_dialled *done, void *arg)
{
    struct kept *kept;
    TAILQ_FOREACH (kept, &kept_links, link)
        if (can_serve(kept, peer))
            break;
    if (!kept) {
        link_dial(peer, done, arg);
        return;
    }
    struct bufferevent *connection = unkeep(kept);
    bufferevent_setcb(connection, NULL, NULL, NULL, NULL);
    bufferevent_set_timeouts(connection, NULL, NULL);
    done(arg, connection, NULL);
}

static struct evbuffer *make_request(const char *route, const json_t *head, const void *data, size_t size)
{
    struct evbuffer *request = must(evbuffer_new());
    json_auto_t *envelope = json_pack("{s:s,s:O}", "route", route, "body", head);
    frame_add(request, envelope, data, size);
    return request;
}

void link_begin(struct bufferevent *link, const char *route, const json_t *head)
{
    struct evbuffer *request = make_request(route, head, NULL, 0);
    relay_write(link, request);
    evbuffer_free(request);
}

static void conclude(struct exchange *exchange, const struct http_reply *reply)
{
    TAILQ_REMOVE(&exchanges, exchange, link);
    if (exchange->connection)
        bufferevent_free(exchange->connection);
    exchange->done(exchange->arg, reply);
    evbuffer_free(exchange->request);
    timer_free(exchange->deadline);
    free(exchange->peer);
    free(exchange);
}

static void break_off(struct exchange *exchange, const char *why)
{
    struct http_reply reply = {.sent = exchange->connection};
    fail(&reply.error, "unreachable", "%s", why);
    conclude(exchange, &reply);
}

static void on_late(void *arg)
{
    struct exchange *exchange = arg;
    struct http_reply reply = {0};
    if (exchange->connection) {
        break_off(exchange, "it did not answer in time");
        return;
    }
    fail(&reply.error, "too_large", "A worker takes at most %zu MiB in one request.", LINK_REQUEST_MAX / MIB);
    conclude(exchange, &reply);
}

static void on_broken(struct bufferevent *connection, short what, void *arg)
{
    if (!(what & BEV_EVENT_CONNECTED))
        break_off(arg, "the connection broke");
}

static void on_answer(struct bufferevent *connection, void *arg)
{
    struct exchange *exchange = arg;
    struct http_reply reply = {.sent = true, .protocol = PROTOCOL_VERSION};
    AUTO_FRAME struct frame frame = {0};
    json_auto_t *parsed = NULL;
    relay_read_ahead(connection);
    int taken = frame_take(bufferevent_get_input(connection), ANSWER_MAX, &frame, &reply.error);
    if (taken < 0)
        break_off(exchange, "its answer is not a frame of at most 32 MiB");
    if (taken <= 0)
        return;
    if (json_flag(frame.head, "closing"))
        reply.sent = false;
    else
        keep(TAKE(exchange->peer), TAKE(exchange->connection), "");
    if (frame.size > parse_limit)
        evbuffer_add(reply.unparsed = exchange->request, frame.data, frame.size);
    else if (frame.size && !(reply.body = parsed = json_loadb((char *)frame.data, frame.size, 0, NULL)))
        fail(&reply.error, "unreachable", "its answer is not JSON");
    else if (!frame.size && !error_from_json(frame.head, &reply.error))
        reply.body = frame.head;
    conclude(exchange, &reply);
}

static void on_link(void *arg, struct bufferevent *connection, const struct http_reply *failure)
{
    struct exchange *exchange = arg;
    if (failure) {
        conclude(exchange, failure);
        return;
    }
    exchange->connection = connection;
    timer_set(exchange->deadline, exchange->seconds);
    bufferevent_setcb(connection, on_answer, NULL, on_broken, exchange);
    relay_write(connection, exchange->request);
    /* A peer that is stopping may have said so along with its answer to the upgrade. */
    if (evbuffer_get_length(bufferevent_get_input(connection)))
        on_answer(connection, exchange);
}

void link_call(const struct link_peer *peer, const char *route, const json_t *head, const void *data,
               size_t size, double seconds, void (*done)(void *arg, const struct http_reply *reply),
               void *arg)
{
    struct exchange *exchange = xcalloc(sizeof *exchange);
    *exchange = (struct exchange){.peer = link_peer_new(peer->url, peer->token),
                                  .request = make_request(route, head, data, size),
                                  .deadline = timer_new(on_late, exchange),
                                  .seconds = seconds,
                                  .done = done,
                                  .arg = arg};
    TAILQ_INSERT_TAIL(&exchanges, exchange, link);
    if (evbuffer_get_length(exchange->request) > LINK_REQUEST_MAX)
        timer_set(exchange->deadline, 0);
    else
        link_take(peer, on_link, exchange);
}

int link_client_open(const char *ca_file, size_t parse_max, struct error *err)
{
    parse_limit = parse_max;
    return link_dial_open(ca_file, err);
}

void link_client_close(void)
{
    while (!TAILQ_EMPTY(&kept_links))
        bufferevent_free(unkeep(TAILQ_FIRST(&kept_links)));
    /* A callback may call again, and that exchange must not be freed under its dial. */
    for (link_dial_close(); !TAILQ_EMPTY(&exchanges); link_dial_close())
        break_off(TAILQ_FIRST(&exchanges), "this program is stopping");
}
