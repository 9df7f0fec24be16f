#include "worker/guest/relay_direct.h"

#include "paddock/base/buffer.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <event2/buffer.h>
#include <string.h>
#include <sys/socket.h>

#define ESTABLISHED "HTTP/1.1 200 "
#define EARLY_BYTES (4 * KIB) /* of the client's, that the guest holds before there is a tunnel */
/* How long a refused client has to show that it speaks HTTP. Any other may be waiting for the server. */
#define OPENING_SECONDS 0.5
#define WEB_OPENING_SECONDS 5
#define CLOSING_SECONDS 2

static void reset(void *arg)
{
    struct passage *passage = arg;
    passage_arm_reset(bufferevent_getfd(passage->client));
    passage_free(passage);
}

static void close_passage(void *arg)
{
    passage_free(arg);
}

static void be_patient(struct passage *passage, double seconds, void (*then)(void *arg))
{
    timer_free(passage->patience);
    passage->patience = timer_new(then, passage);
    timer_set(passage->patience, seconds);
}

static void discard(struct bufferevent *client, void *arg)
{
    evbuffer_drain(bufferevent_get_input(client), SIZE_MAX);
}

static void on_closed(struct bufferevent *client, short what, void *arg)
{
    passage_free(arg);
}

/* Closing a socket with unread input could lose the answer, so the input is read and dropped for a while. */
static void answer_in_http(struct passage *passage)
{
    int fd = bufferevent_getfd(passage->client);
    evbuffer_write(passage->refusal, fd);
    shutdown(fd, SHUT_WR);
    bufferevent_setcb(passage->client, discard, NULL, on_closed, passage);
    bufferevent_enable(passage->client, EV_READ);
    be_patient(passage, CLOSING_SECONDS, close_passage);
}

/* An HTTP request opens with a method, a space and a slash. Text would only confuse another client. */
static void tell_refusal(struct passage *passage)
{
    size_t method = strspn(passage->opening, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    bool may_be_http = passage->opened < PASSAGE_OPENING_SIZE - 1 && !passage->client_done &&
                       passage->opened == method + (method && passage->opening[method] == ' ');
    if (method && !strncmp(passage->opening + method, " /", 2))
        answer_in_http(passage);
    else if (!may_be_http)
        reset(passage);
}

static void refuse(struct passage *passage)
{
    passage->refusal = must(evbuffer_new());
    if (passage->worker) {
        evbuffer_add_buffer(passage->refusal, bufferevent_get_input(passage->worker));
        bufferevent_free(TAKE(passage->worker));
    }
    if (!evbuffer_get_length(passage->refusal)) {
        AUTO_FREE char *text = passage_unavailable(PASSAGE_NO_WORKER);
        evbuffer_add(passage->refusal, text, strlen(text));
    }
    be_patient(passage, passage->port == 80 ? WEB_OPENING_SECONDS : OPENING_SECONDS, reset);
    tell_refusal(passage);
}

/* The worker learns that the client has finished, as it would of one that used the proxy. */
static void on_sent(struct bufferevent *worker, void *arg)
{
    const struct passage *passage = arg;
    if (evbuffer_get_length(bufferevent_get_output(worker)))
        return;
    if (passage->client_done)
        shutdown(bufferevent_getfd(worker), SHUT_WR);
    else
        bufferevent_enable(passage->client, EV_READ);
}

static void on_client_data(struct bufferevent *client, void *arg)
{
    struct passage *passage = arg;
    struct evbuffer *in = bufferevent_get_input(client);
    passage->opened += (size_t)evbuffer_copyout(in, passage->opening + passage->opened,
                                                PASSAGE_OPENING_SIZE - 1 - passage->opened);
    if (passage->refusal) {
        discard(client, NULL);
        tell_refusal(passage);
        return;
    }
    buffer_move(bufferevent_get_output(passage->worker), in);
    if (evbuffer_get_length(bufferevent_get_output(passage->worker)) >= EARLY_BYTES)
        bufferevent_disable(client, EV_READ);
}

static void on_client_event(struct bufferevent *client, short what, void *arg)
{
    struct passage *passage = arg;
    passage->client_done = true;
    if (passage->refusal || what != (BEV_EVENT_EOF | BEV_EVENT_READING))
        passage_free(passage);
    else
        on_sent(passage->worker, passage);
}

/* A refusal is whole when the worker has closed its side. */
static void on_answer(struct bufferevent *worker, void *arg)
{
    struct passage *passage = arg;
    struct evbuffer *in = bufferevent_get_input(worker);
    struct evbuffer_ptr end = evbuffer_search(in, "\r\n\r\n", 4, NULL);
    if (end.pos < (ssize_t)strlen(ESTABLISHED) ||
        memcmp(evbuffer_pullup(in, end.pos), ESTABLISHED, strlen(ESTABLISHED)) != 0)
        return;
    evbuffer_drain(in, (size_t)end.pos + 4);
    passage_carry(passage, TAKE(passage->worker));
}

/* A failed write is ignored, because the worker's answer may still be waiting to be read. */
static void on_worker_event(struct bufferevent *worker, short what, void *arg)
{
    if (what & BEV_EVENT_READING)
        refuse(arg);
}

void relay_direct_start(struct passage *passage, const char *host, int port)
{
    passage->port = port;
    bufferevent_setcb(passage->client, on_client_data, NULL, on_client_event, passage);
    bufferevent_enable(passage->client, EV_READ);
    if (!passage->worker) {
        refuse(passage);
        return;
    }
    evbuffer_add_printf(bufferevent_get_output(passage->worker), "CONNECT %s:%d HTTP/1.1\r\n\r\n", host,
                        port);
    bufferevent_setcb(passage->worker, on_answer, on_sent, on_worker_event, passage);
    bufferevent_enable(passage->worker, EV_READ);
}
