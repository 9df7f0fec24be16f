#include "worker/proxy/listener.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/conduit.h"
#include "worker/proxy/parent.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#define ANSWER_MAX 256
#define RETRY_SECONDS 0.1
#define UNSENT_SOCKETS_MAX 16

struct owner {
    char id[ID_SIZE];
    bool interactive;
};

/* It accepts one connection at a time, and finds out which command owns it. The rest wait in the kernel's
 * backlog. */
struct listener {
    const char *scope_id;
    struct event *acceptable;
    struct timer *retry;
    struct conduit *guest;
    int client; /* that connection, or -1 */
    int client_port;
    struct parent_call *vouch; /* NULL while it waits for the guest */
    char sole_id[ID_SIZE];     /* if not empty, the guest says that every connection is this command's */
    struct owner vouched[8];   /* the latest commands that the worker has confirmed */
    size_t vouched_count;
    const struct listener_events *events;
    void *arg;
};

static size_t count;

static void tell_guest(struct listener *listener, const char *op, int client_port)
{
    conduit_send(listener->guest, json_pack("{s:s,s:i}", "op", op, "port", client_port), NULL, 0);
    conduit_flush(listener->guest);
}

static void deliver(struct listener *listener, const char *command_id, bool interactive)
{
    event_add(listener->acceptable, NULL);
    listener->events->on_connection(
        listener->arg, must(bufferevent_socket_new(loop, TAKE_FD(listener->client), BEV_OPT_CLOSE_ON_FREE)),
        listener->client_port, command_id, interactive);
}

static void on_vouched(void *arg, const char *command_id, bool interactive)
{
    struct listener *listener = arg;
    listener->vouch = NULL;
    if (command_id) {
        struct owner *owner = &listener->vouched[listener->vouched_count++ % COUNT(listener->vouched)];
        snprintf(owner->id, sizeof owner->id, "%s", command_id);
        owner->interactive = interactive;
    }
    deliver(listener, command_id, interactive);
}

/* What a guest says is only a claim. The worker knows the scope's commands, and which may ask a person. */
static void check_claim(struct listener *listener, const char *claimed_id)
{
    for (size_t i = 0; claimed_id && i < COUNT(listener->vouched); i++) {
        if (!strcmp(listener->vouched[i].id, claimed_id)) {
            deliver(listener, claimed_id, listener->vouched[i].interactive);
            return;
        }
    }
    event_del(listener->acceptable);
    listener->vouch = parent_vouch(listener->scope_id, claimed_id, on_vouched, listener);
}

/* A guest may only answer a question, or withdraw its claim that one command owns every connection. So it
 * cannot flood the proxy. */
static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct listener *listener = arg;
    const char *id = json_text(frame->head, "command_id");
    if (json_is(frame->head, "type", "shared") && *listener->sole_id) {
        *listener->sole_id = '\0';
        return 0;
    }
    if (!json_is(frame->head, "type", "owner") || listener->client < 0 || listener->vouch ||
        (id && !id_valid(id)))
        return fail(err, "invalid_request", "its guest spoke out of turn");
    if (id && json_flag(frame->head, "sole"))
        memcpy(listener->sole_id, id, ID_SIZE);
    check_claim(listener, id);
    return 0;
}

/* Accepts one connection in each turn of the loop, so that a flood of connections leaves time for other
 * sandboxes. */
static void on_acceptable(int socket, short what, void *arg)
{
    struct listener *listener = arg;
    struct sockaddr_in peer = {0};
    int client =
        accept4(socket, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) {
            event_del(listener->acceptable);
            timer_set(listener->retry, RETRY_SECONDS);
        }
        return;
    }
    /* The guest withdraws `sole` before it starts another command. If this connection is from such a command,
     * that message has already arrived. */
    conduit_catch_up(listener->guest);
    listener->client = client;
    listener->client_port = ntohs(peer.sin_port);
    if (*listener->sole_id) {
        check_claim(listener, listener->sole_id);
        return;
    }
    event_del(listener->acceptable);
    tell_guest(listener, "owner", listener->client_port);
}

static void on_retry(void *arg)
{
    event_add(((struct listener *)arg)->acceptable, NULL);
}

static void on_end(void *arg, const char *why)
{
    const struct listener *listener = arg;
    listener->events->on_end(listener->arg);
}

/* The guest never gets the client's own socket, on which it could make the proxy block. */
struct bufferevent *listener_dial_guest(struct listener *listener, int client_port)
{
    int ends[2];
    if (!listener || conduit_unsent_descriptors(listener->guest) >= UNSENT_SOCKETS_MAX ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        return NULL;
    conduit_pass(listener->guest, ends[1]);
    tell_guest(listener, "local", client_port);
    return must(bufferevent_socket_new(loop, ends[0], BEV_OPT_CLOSE_ON_FREE));
}

struct listener *listener_new(const char *scope_id, int socket, int link,
                              const struct listener_events *events, void *arg)
{
    static const struct conduit_events link_events = {
        .on_frame = on_frame, .on_end = on_end, .frame_max = ANSWER_MAX};
    /* At three descriptors each, listeners take at most a sixth of the proxy's. */
    if (count >= (size_t)sysconf(_SC_OPEN_MAX) / 18) {
        close(socket);
        close(link);
        return NULL;
    }
    struct listener *listener = xcalloc(sizeof *listener);
    *listener = (struct listener){
        .scope_id = scope_id,
        .acceptable = must(event_new(loop, socket, EV_READ | EV_PERSIST, on_acceptable, listener)),
        .retry = timer_new(on_retry, listener),
        .guest = conduit_new(link, &link_events, listener),
        .client = -1,
        .events = events,
        .arg = arg};
    event_add(listener->acceptable, NULL);
    count++;
    return listener;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    int socket = event_get_fd(listener->acceptable);
    event_free(listener->acceptable);
    close(socket);
    if (listener->client >= 0)
        close(listener->client);
    parent_cancel(listener->vouch);
    timer_free(listener->retry);
    conduit_free(listener->guest);
    free(listener);
    count--;
}
