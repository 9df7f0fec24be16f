/* Both ends of links, in one process. */
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/http/link_client.h"
#include "paddock/http/link_server.h"
#include "paddock/protocol/version.h"
#include "tests/unit/tap.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

static struct link_peer *peer;
static struct link *last; /* by which the last request came */
static int opened, requests, replies;
static struct http_reply reply;
static json_int_t answer;

static void on_request(struct link_request *request)
{
    last = request->link;
    requests++;
    if (!strcmp(request->route, "/echo"))
        link_answer(last, request->frame.head);
}

static void on_http(struct http_request *http)
{
    opened++;
    http_add_header(http, PROTOCOL_HEADER, PROTOCOL_VERSION_TEXT);
    link_serve(http, on_request);
}

static void on_reply(void *arg, const struct http_reply *given)
{
    reply = *given;
    answer = json_int(given->body, "number");
    replies++;
}

static void run_until_more(const int *count)
{
    for (int before = *count; *count == before;)
        event_base_loop(loop, EVLOOP_ONCE);
}

static json_int_t echo(int number)
{
    json_auto_t *head = json_pack("{s:i}", "number", number);
    link_call(peer, "/echo", head, NULL, 0, 60, on_reply, NULL);
    run_until_more(&replies);
    return answer;
}

static void on_taken(void *arg, struct bufferevent *link, const struct http_reply *failure)
{
    *(struct bufferevent **)arg = link;
}

/* Gives the caller's end of a kept link, on which `last` now has a request. */
static struct bufferevent *begin_stream(void)
{
    struct bufferevent *link = NULL;
    json_auto_t *head = json_object();
    link_take(peer, on_taken, &link);
    link_begin(must(link), "/stream", head);
    run_until_more(&requests);
    return link;
}

static void test_reuse(void)
{
    ok(echo(1) == 1 && echo(2) == 2, "calls are answered");
    is_int(opened, 1, "one link carries both");
}

static bool sends_at_once(struct bufferevent *connection)
{
    int on = 0;
    getsockopt(bufferevent_getfd(connection), IPPROTO_TCP, TCP_NODELAY, &on, &(socklen_t){sizeof on});
    return on;
}

static void test_no_delay(void)
{
    struct bufferevent *near = begin_stream(), *far = link_detach(last);
    ok(sends_at_once(near) && sends_at_once(far), "neither end holds a small write back");
    bufferevent_free(near);
    bufferevent_free(far);
    link_close(last);
}

static void test_forged_frames(void)
{
    link_finish(peer, begin_stream());
    struct bufferevent *far = link_detach(last);
    json_auto_t *guess = json_pack("{s:s}", "done", ""), *forged = json_pack("{s:i}", "number", 666);
    frame_send(far, guess, NULL, 0);
    frame_send(far, forged, NULL, 0);
    struct link *stream = last;
    ok(echo(3) == 3 && echo(4) == 4, "what follows a stream's end reaches no later call");
    bufferevent_free(far);
    link_close(stream);
}

static void test_dead_link(void)
{
    struct bufferevent *near = begin_stream();
    int fd = bufferevent_getfd(near);
    struct link *stream = last;
    struct bufferevent *far = link_detach(stream);
    AUTO_FRAME struct frame done = {0};
    struct error err;
    link_finish(peer, near);
    bufferevent_setcb(far, NULL, NULL, NULL, NULL);
    bufferevent_enable(far, EV_READ);
    while (!frame_take(bufferevent_get_input(far), KIB, &done, &err))
        event_base_loop(loop, EVLOOP_ONCE);
    link_resume(stream, far, done.head);
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    event_base_loop(loop, EVLOOP_NONBLOCK);

    shutdown(bufferevent_getfd(far), SHUT_RDWR);
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    is_int(echo(5), 5, "no call is sent on a link whose end the loop has yet to see");
}

static void test_stopping_peer(void)
{
    int before = requests;
    link_server_quiesce();
    for (int number = 6; number < 9; number++) {
        echo(number);
        ok(!reply.sent && !strcmp(reply.error.code, "worker_unavailable"),
           "a peer that is stopping says that it did nothing");
    }
    is_int(requests, before, "and it did nothing");
}

static void call_again(void *arg, const struct http_reply *given)
{
    json_auto_t *head = json_object();
    link_call(peer, "/echo", head, NULL, 0, 60, on_reply, NULL);
}

int main(void)
{
    struct error err;
    loop_open();
    struct http_server *server = must(http_server_open(
        &(struct http_settings){.listen = "127.0.0.1:0", .request_seconds = 60, .on_request = on_http},
        &err));
    peer = link_peer_new(http_server_url(server), "token");
    ok(!link_client_open(NULL, MIB, &err), "links can be made");
    test_reuse();
    test_no_delay();
    echo(0); /* so that a link is kept again */
    test_forged_frames();
    test_dead_link();

    /* Only a call that has its link is failed last, and then the call that it makes has none. */
    json_auto_t *head = json_object();
    link_call(peer, "/unanswered", head, NULL, 0, 60, call_again, NULL);
    run_until_more(&requests);
    test_stopping_peer();
    int before = replies;
    link_client_close();
    http_server_close(server);
    event_base_loop(loop, EVLOOP_NONBLOCK);
    is_int(replies, before + 1, "a call that is made while links are being closed fails once");
    free(peer);
    loop_close();
    return tap_done();
}
