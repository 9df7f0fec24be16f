#include "worker/sandbox/stream.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/net/port_dial.h"
#include "paddock/net/relay.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/guest.h"
#include "worker/runtime/container.h"
#include "worker/runtime/netns.h"
#include "worker/sandbox/channel.h"
#include "worker/sandbox/file_relay.h"

#include <string.h>
#include <sys/socket.h>

#define FILE_CALLS_MAX 512 /* of one sandbox; those beyond its helpers queue */
#define PORTS_MAX 512      /* connections to one sandbox's ports */
#define TENANT_PORTS_MAX 2048
#define FAST_PORTS 64 /* a sandbox's further connections get small buffers */
#define SPARE_ANSWER_SECONDS 1
#define SETUP_SECONDS 120

struct stream {
    TAILQ_ENTRY(stream) link;
    const struct stream_events *events;
    struct link *origin;
    struct bufferevent *server; /* the link's connection, unless a port's relay has taken it */
    struct timer *deadline;     /* while it waits for the server */
    struct deadline no_helper;  /* while it waits for the sandbox */
    json_t *request;
    size_t counted; /* of the request, in the sandbox's waiting_bytes, once the waiter no longer counts it */
    struct sandbox *sandbox;
    struct waiter waiter;
    bool to_port, queued, has_helper;
    struct port_dial *dial;
    struct channel_call call;
    struct relay *relay;
    struct bufferevent *helper;
    json_t *identity;       /* of its helper, if that may serve other calls too */
    struct deadline silent; /* while a spare helper has not said that it takes the call */
    struct file_relay *file_relay;
};

static void on_ready(void *arg, const struct error *err);

static void wake_next_queued(struct sandbox *sandbox)
{
    struct stream *next;
    TAILQ_FOREACH (next, &sandbox->streams, link) {
        if (next->queued) {
            next->queued = false;
            sandbox_wait(sandbox, &next->waiter, on_ready, next);
            return;
        }
    }
}

static void count_request(struct stream *stream, struct sandbox *sandbox, size_t size)
{
    sandbox->waiting_bytes += size - stream->counted;
    stream->counted = size;
}

static void leave_sandbox(struct stream *stream)
{
    struct sandbox *sandbox = TAKE(stream->sandbox);
    if (!sandbox)
        return;
    sandbox_unwait(&stream->waiter);
    channel_drop_call(&stream->call);
    port_dial_free(TAKE(stream->dial));
    count_request(stream, sandbox, 0);
    deadline_stop(&stream->no_helper);
    deadline_stop(&stream->silent);
    file_relay_free(TAKE(stream->file_relay));
    if (stream->helper)
        bufferevent_free(TAKE(stream->helper));
    TAILQ_REMOVE(&sandbox->streams, stream, link);
    sandbox->helper_count -= stream->has_helper;
    sandbox->port_count -= stream->to_port;
    if (!--sandbox->stream_count)
        stream->events->on_busy_changed();
    if (!stream->queued && !stream->to_port)
        wake_next_queued(sandbox);
    sandbox_nudge(sandbox);
}

static void stream_free(void *arg)
{
    AUTO_FREE struct stream *stream = arg;
    leave_sandbox(stream);
    relay_free(stream->relay);
    if (stream->server)
        bufferevent_free(stream->server);
    timer_free(stream->deadline);
    json_decref(stream->request);
    json_decref(stream->identity);
}

static void finish(void *arg)
{
    struct link *origin = ((struct stream *)arg)->origin;
    stream_free(arg);
    link_close(origin);
}

static void on_flushed(struct bufferevent *server, void *arg)
{
    finish(arg);
}

static void on_server_left(struct bufferevent *server, short what, void *arg)
{
    finish(arg);
}

static void send_last(struct stream *stream, const json_t *head)
{
    leave_sandbox(stream);
    frame_add(bufferevent_get_output(stream->server), head, NULL, 0);
    bufferevent_disable(stream->server, EV_READ);
    bufferevent_setcb(stream->server, NULL, on_flushed, on_server_left, stream);
    timer_set(stream->deadline, SETUP_SECONDS);
}

static void refuse(struct stream *stream, const struct error *err)
{
    json_auto_t *head = error_to_json(err);
    send_last(stream, head);
}

static void on_no_helper(void *arg)
{
    refuse(arg, &(struct error){"rate_limited",
                                "The sandbox is busy with other file calls. End some, and try again."});
}

/* The other end has the request. */
static void let_request_go(struct stream *stream)
{
    deadline_stop(&stream->no_helper);
    json_decref(TAKE(stream->request));
    count_request(stream, stream->sandbox, 0);
}

static void carry_port(struct stream *stream, struct bufferevent *port)
{
    stream->relay = relay_new(TAKE(stream->server), port, finish, stream);
    if (json_flag(stream->request, "no_half_close"))
        relay_end_with_near(stream->relay);
    if (stream->sandbox->port_count > FAST_PORTS)
        relay_limit(stream->relay, 16 * KIB);
    let_request_go(stream);
}

static void on_file_call_ended(void *arg, const json_t *done)
{
    struct stream *stream = arg;
    if (!done) {
        finish(stream);
        return;
    }
    if (stream->identity)
        spares_keep(&stream->sandbox->spares, TAKE(stream->helper), stream->identity);
    link_resume(stream->origin, TAKE(stream->server), done);
    stream_free(stream);
}

static void carry_file_call(struct stream *stream)
{
    deadline_stop(&stream->silent);
    let_request_go(stream);
    stream->file_relay = file_relay_new(stream->server, stream->helper, on_file_call_ended, stream);
}

static void on_helper(void *arg, const struct error *err, json_int_t pid, struct bufferevent *helper)
{
    struct stream *stream = arg;
    if (err) {
        refuse(stream, err);
        return;
    }
    frame_send(helper, stream->request, NULL, 0);
    if (stream->to_port) {
        carry_port(stream, helper);
    } else {
        stream->helper = helper;
        carry_file_call(stream);
    }
}

static void call_guest(struct stream *stream)
{
    json_auto_t *order = json_pack("{s:s,s:b}", "op", "stream", "to_port", stream->to_port);
    stream->call = (struct channel_call){.wants_connection = true, .on_answer = on_helper, .arg = stream};
    channel_call(stream->sandbox->channel, &stream->call, order, NULL, 0);
}

/* A spare sends one byte before it acts. */
static void on_spare_read(struct bufferevent *helper, void *arg)
{
    relay_read_ahead(helper);
    evbuffer_drain(bufferevent_get_input(helper), 1);
    carry_file_call(arg);
}

/* It was killed, or its user has changed. It did nothing, so a new helper takes the call. */
static void on_spare_left(struct bufferevent *helper, short what, void *arg)
{
    struct stream *stream = arg;
    deadline_stop(&stream->silent);
    bufferevent_free(TAKE(stream->helper));
    call_guest(stream);
}

/* It may have been stopped by a signal. After the shutdown it cannot send its byte, and so never acts. If
 * that byte was just in time, the rest of the answer is lost, and the call fails as one that broke off. */
static void on_spare_silent(void *arg)
{
    struct stream *stream = arg;
    int fd = bufferevent_getfd(stream->helper);
    if (recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) < 1)
        shutdown(fd, SHUT_RD);
}

static void find_helper(struct stream *stream)
{
    struct sandbox *sandbox = stream->sandbox;
    /* Where the host cannot see a sandbox's processes, it could not tell a spare from the tenant's own. */
    if (!sandbox->guest_outdated && !container_hides_processes(sandbox->record))
        stream->identity = spares_identity(stream->request);
    if (!(stream->helper = spares_take(&sandbox->spares, stream->identity))) {
        call_guest(stream);
        return;
    }
    bufferevent_setcb(stream->helper, on_spare_read, NULL, on_spare_left, stream);
    deadline_set(&stream->silent, &sandbox->clock, SPARE_ANSWER_SECONDS, on_spare_silent, stream);
    frame_send(stream->helper, stream->request, NULL, 0);
}

static int new_socket(void *arg, int family)
{
    const struct event *death = ((struct stream *)arg)->sandbox->death;
    return death ? netns_socket(event_get_fd(death), family) : -1;
}

static void on_dialled(void *arg, const json_t *answer, struct bufferevent *connection)
{
    struct stream *stream = arg;
    if (!connection) {
        send_last(stream, answer);
        return;
    }
    frame_send(stream->server, answer, NULL, 0);
    carry_port(stream, connection);
}

static void reach_port(struct stream *stream)
{
    static const struct port_dial_events events = {new_socket, on_dialled};
    if (netns_can_enter(stream->sandbox->record))
        stream->dial = port_dial_new(json_int(stream->request, "port"), &events, stream);
    else
        call_guest(stream);
}

static void on_ready(void *arg, const struct error *err)
{
    struct stream *stream = arg;
    struct sandbox *sandbox = stream->sandbox;
    struct error refusal;
    count_request(stream, sandbox, stream->counted + stream->waiter.size);
    if (err || sandbox_check_repeat(sandbox, stream->request, &refusal)) {
        refuse(stream, err ? err : &refusal);
    } else if (stream->to_port) {
        reach_port(stream);
    } else if (sandbox->helper_count >= GUEST_HELPERS_MAX) {
        stream->queued = true;
    } else {
        stream->has_helper = true;
        sandbox->helper_count++;
        find_helper(stream);
    }
}

static bool only_reads(const json_t *request)
{
    static const char *const ops[] = {"download", "stat", "list", "glob", "grep", "read", "archive_get"};
    for (size_t i = 0; i < COUNT(ops); i++)
        if (json_is(request, "op", ops[i]))
            return true;
    return false;
}

static int check_room(const struct sandbox *sandbox, bool to_port, struct error *err)
{
    const struct sandbox *other;
    size_t tenant_ports = 0;
    if (!to_port && sandbox->stream_count - sandbox->port_count >= FILE_CALLS_MAX)
        return fail(err, "rate_limited", "A sandbox takes at most %d file calls at once.", FILE_CALLS_MAX);
    if (!to_port)
        return 0;
    TAILQ_FOREACH (other, &sandboxes, link)
        if (other->port_count && !strcmp(sandbox_tenant(other), sandbox_tenant(sandbox)))
            tenant_ports += other->port_count;
    if (sandbox->port_count >= PORTS_MAX || tenant_ports >= TENANT_PORTS_MAX)
        return fail(err, "rate_limited",
                    "A sandbox's ports take at most %d connections at once, and a tenant's %d on one worker.",
                    PORTS_MAX, TENANT_PORTS_MAX);
    return 0;
}

static int join_sandbox(struct stream *stream, json_t *head, size_t size, struct error *err)
{
    stream->request = json_take(head, "request");
    if (!json_is_object(stream->request))
        return fail(err, "invalid_request", "The stream has no request.");
    struct sandbox *sandbox = stream->events->on_described(json_get(head, "sandbox"), err);
    stream->to_port = json_is(stream->request, "op", "port");
    if (!sandbox || check_room(sandbox, stream->to_port, err) ||
        sandbox_wait_with(sandbox, &stream->waiter, size, on_ready, stream, err))
        return -1;
    stream->waiter.only_reads = only_reads(stream->request);
    stream->sandbox = sandbox;
    TAILQ_INSERT_TAIL(&sandbox->streams, stream, link);
    sandbox->port_count += stream->to_port;
    if (!sandbox->stream_count++)
        stream->events->on_busy_changed();
    deadline_set(&stream->no_helper, &sandbox->clock, SETUP_SECONDS, on_no_helper, stream);
    return 0;
}

void stream_serve(struct link_request *request, const struct stream_events *events)
{
    struct error err;
    struct stream *stream = xcalloc(sizeof *stream);
    *stream = (struct stream){.events = events,
                              .origin = request->link,
                              .server = link_detach(request->link),
                              .deadline = timer_new(finish, stream)};
    link_own(request->link, stream_free, stream);
    bufferevent_setcb(stream->server, NULL, NULL, on_server_left, stream);
    if (join_sandbox(stream, request->frame.head, request->size, &err))
        refuse(stream, &err);
}

void stream_end_all(struct sandbox *sandbox)
{
    static const struct error ended = {"worker_unavailable", "The sandbox ended meanwhile. Try again."};
    spares_dismiss(&sandbox->spares);
    /* The queued ones first, or they would be let in as the others leave. */
    TAILQ_FOREACH_SAFE (stream, &sandbox->streams, link)
        if (stream->queued)
            refuse(stream, &ended);
    TAILQ_FOREACH_SAFE (stream, &sandbox->streams, link) {
        if (stream->relay || stream->helper)
            finish(stream);
        else if (!stream->waiter.sandbox)
            refuse(stream, &ended);
    }
}
