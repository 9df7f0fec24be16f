#include "worker/guest/relay_local.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/local_request.h"

#include <event2/buffer.h>

static void pass_to_worker(struct passage *passage)
{
    if (passage->local)
        bufferevent_free(TAKE(passage->local));
    passage_carry(passage, TAKE(passage->worker));
}

static bool read_request(const struct passage *passage, char text[LOCAL_REQUEST_MAX + 1],
                         struct local_request *request)
{
    text[evbuffer_copyout(bufferevent_get_input(passage->client), text, LOCAL_REQUEST_MAX)] = '\0';
    return local_request_parse(text, request);
}

/* If nothing listens there, the worker says why the proxy will not carry it. */
static void on_connect(struct bufferevent *local, short what, void *arg)
{
    struct passage *passage = arg;
    char text[LOCAL_REQUEST_MAX + 1];
    struct local_request request;
    if (what != BEV_EVENT_CONNECTED || !read_request(passage, text, &request)) {
        pass_to_worker(passage);
        return;
    }
    /* The client's next request could be for another host, so the server is asked to take only this one. */
    if (request.tunnel)
        evbuffer_add_printf(bufferevent_get_output(passage->client),
                            "HTTP/1.1 200 Connection established\r\n\r\n");
    else
        evbuffer_add_printf(bufferevent_get_output(local), "%.*s%s%.*sConnection: close\r\n",
                            (int)request.target, text, text[request.path] == '/' ? "" : "/",
                            (int)(request.fields - request.path), text + request.path);
    evbuffer_drain(bufferevent_get_input(passage->client), request.fields);
    bufferevent_free(TAKE(passage->worker));
    passage_carry(passage, TAKE(passage->local));
}

static void on_request(struct bufferevent *client, void *arg)
{
    struct passage *passage = arg;
    char text[LOCAL_REQUEST_MAX + 1];
    struct local_request request;
    if (!read_request(passage, text, &request)) {
        pass_to_worker(passage);
        return;
    }
    bufferevent_disable(client, EV_READ);
    passage->local = must(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
    bufferevent_setcb(passage->local, NULL, NULL, on_connect, passage);
    if (bufferevent_socket_connect(passage->local, (struct sockaddr *)&request.address,
                                   (int)request.address_size))
        pass_to_worker(passage);
}

static void on_worker_data(struct bufferevent *worker, void *arg)
{
    pass_to_worker(arg);
}

/* The relay will meet the same end of file or error, and deal with it. */
static void on_event(struct bufferevent *side, short what, void *arg)
{
    pass_to_worker(arg);
}

void relay_local_start(struct passage *passage)
{
    bufferevent_setcb(passage->client, on_request, NULL, on_event, passage);
    bufferevent_setcb(passage->worker, on_worker_data, NULL, on_event, passage);
    bufferevent_enable(passage->client, EV_READ);
    bufferevent_enable(passage->worker, EV_READ);
}
