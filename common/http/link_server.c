#include "paddock/http/link_server.h"

#include "common/http/link_private.h"
#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/net/relay.h"

#include <fcntl.h>
#include <string.h>

struct link {
    TAILQ_ENTRY(link) in_list;
    struct http_request *http;
    struct bufferevent *connection; /* NULL while it is detached */
    enum { LINK_IDLE, LINK_BUSY, LINK_CLOSING } state;
    void (*on_request)(struct link_request *request);
    void (*on_close)(void *arg);
    void *arg;
};

static TAILQ_HEAD(, link) links = TAILQ_HEAD_INITIALIZER(links);
static bool quiesced;

static void hang_up(struct link *link)
{
    link->state = LINK_CLOSING;
    if (link->connection)
        bufferevent_free(TAKE(link->connection));
    http_upgrade_close(link->http);
}

static void on_event(struct bufferevent *connection, short what, void *arg)
{
    hang_up(arg);
}

static void on_flushed(struct bufferevent *connection, void *arg)
{
    hang_up(arg);
}

static void send_frame(struct link *link, const json_t *head, const char *text)
{
    frame_send(link->connection, head, text, text ? strlen(text) : 0);
}

/* Says `closing`, and hangs up. If a request is already on its way, its caller reads this frame as the
 * answer, and so knows that nothing was done. */
static void take_leave(struct link *link)
{
    json_auto_t *head = error_to_json(&(struct error){"worker_unavailable", "It is stopping. Try again."});
    json_object_set_new(head, "closing", json_true());
    link->state = LINK_CLOSING;
    send_frame(link, head, NULL);
    bufferevent_setcb(link->connection, NULL, on_flushed, on_event, link);
    if (!evbuffer_get_length(bufferevent_get_output(link->connection)))
        hang_up(link);
}

static void on_read(struct bufferevent *connection, void *arg)
{
    struct link *link = arg;
    AUTO_FRAME struct frame envelope = {0};
    struct error err;
    relay_read_ahead(connection);
    int taken = link->state == LINK_IDLE
                    ? frame_take(bufferevent_get_input(connection), LINK_REQUEST_MAX, &envelope, &err)
                    : -1;
    if (taken < 0 || (taken && !json_is_object(json_get(envelope.head, "body"))))
        hang_up(link);
    if (!taken || link->state != LINK_IDLE)
        return;
    struct link_request request = {
        link,
        http_bearer(link->http),
        json_str(envelope.head, "route"),
        {json_take(envelope.head, "body"), TAKE(envelope.data), envelope.size, envelope.head_size},
        envelope.head_size + envelope.size};
    link->state = LINK_BUSY;
    link->on_request(&request);
    frame_clear(&request.frame);
}

static void await_request(struct link *link)
{
    link->on_close = NULL;
    if (link->state == LINK_CLOSING)
        return;
    link->state = LINK_IDLE;
    if (quiesced)
        take_leave(link);
}

static void attach(struct link *link, struct bufferevent *connection)
{
    link->connection = connection;
    bufferevent_setcb(connection, on_read, NULL, on_event, link);
    bufferevent_set_max_single_write(connection, 512 * KIB);
    bufferevent_enable(connection, EV_READ);
}

/* The caller sends nothing before it has our answer to the upgrade. */
static void on_socket(void *arg, int borrowed, const void *early, size_t size)
{
    struct link *link = arg;
    int fd = size ? -1 : fcntl(borrowed, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        hang_up(link);
        return;
    }
    evutil_make_socket_nonblocking(fd);
    attach(link, must(bufferevent_socket_new(loop, fd, BEV_OPT_CLOSE_ON_FREE)));
    await_request(link);
}

static void on_closed(void *arg)
{
    AUTO_FREE struct link *link = arg;
    TAILQ_REMOVE(&links, link, in_list);
    if (link->on_close)
        link->on_close(link->arg);
    if (link->connection)
        bufferevent_free(link->connection);
}

void link_serve(struct http_request *http, void (*on_request)(struct link_request *request))
{
    struct link *link = xcalloc(sizeof *link);
    *link = (struct link){.http = http, .state = LINK_BUSY, .on_request = on_request};
    TAILQ_INSERT_TAIL(&links, link, in_list);
    http_own(http, on_closed, link);
    http_upgrade(http, LINK_PROTOCOL, on_socket);
}

void link_server_quiesce(void)
{
    struct link *link;
    quiesced = true;
    TAILQ_FOREACH (link, &links, in_list)
        if (link->state == LINK_IDLE)
            take_leave(link);
}

void link_own(struct link *link, void (*on_close)(void *arg), void *arg)
{
    link->on_close = on_close;
    link->arg = arg;
}

/* The body travels as the frame's data, so that the caller can parse a large one away from its loop. */
void link_answer(struct link *link, const json_t *body)
{
    json_auto_t *head = json_object();
    AUTO_FREE char *text = body ? json_print(body) : NULL;
    if (link->connection)
        send_frame(link, head, text);
    await_request(link);
}

void link_fail(struct link *link, const struct error *err)
{
    json_auto_t *head = error_to_json(err);
    if (link->connection)
        send_frame(link, head, NULL);
    await_request(link);
}

struct bufferevent *link_detach(struct link *link)
{
    bufferevent_disable(link->connection, EV_READ);
    return TAKE(link->connection);
}

void link_resume(struct link *link, struct bufferevent *connection, const json_t *done)
{
    attach(link, connection);
    send_frame(link, done, NULL);
    await_request(link);
}

void link_close(struct link *link)
{
    link->on_close = NULL;
    hang_up(link);
}
