#include "worker/inspect/inspection.h"

#include "paddock/base/buffer.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/inspect/response.h"
#include "worker/inspect/tls.h"
#include "worker/inspect/wire.h"

#include <openssl/err.h>
#include <string.h>

#define HIGH_WATER (32 * KIB)
#define CLOSING_SECONDS 2 /* for the client to hang up, once it has been sent everything */
#define TLS_HANDSHAKE 22  /* the first byte of a hello */

enum phase {
    PHASE_SNIFFING, /* TLS or plain text? */
    PHASE_READING,  /* a request's head */
    PHASE_JUDGING,
    PHASE_CARRYING,
    PHASE_CLOSING,
};

struct inspection {
    enum phase phase;
    const char *host;
    int port;
    bool is_https;                /* the origin is reached by TLS */
    struct wire *client, *origin; /* `origin` is NULL after it closes, until a request needs it */
    bool wants_socket;            /* `origin` has no socket, and the owner is yet to be asked for one */
    uint64_t sent, received;      /* on its earlier connections */
    bool origin_is_used;          /* it has answered before */

    struct reader *reader;
    struct message_head request;
    bool request_done, status_told, is_guarded;
    struct response *response;

    struct share *share;
    struct task task; /* runs take_turn when no socket is ready */
    struct timer *turn, *ending;
    bool turning;
    const struct inspection_events *events;
    void *arg;
};

static void take_turn(void *arg);

static void nudge(struct inspection *inspection)
{
    if (!inspection->turning)
        timer_set(inspection->turn, 0);
}

static void drop_origin(struct inspection *inspection)
{
    inspection->sent = inspection_sent(inspection);
    inspection->received = inspection_received(inspection);
    inspection->origin_is_used = inspection->wants_socket = false;
    wire_free(TAKE(inspection->origin));
}

static void stop_carrying(struct inspection *inspection, bool whole)
{
    inspection->phase = PHASE_CLOSING;
    response_free(TAKE(inspection->response));
    drop_origin(inspection);
    wire_finish(inspection->client, whole);
}

static void begin_closing(struct inspection *inspection, bool whole)
{
    stop_carrying(inspection, whole);
    inspection->events->on_closing(inspection->arg);
}

void inspection_refuse(struct inspection *inspection, struct evbuffer *answer)
{
    if (inspection->phase == PHASE_CLOSING)
        return;
    bool answered = inspection->response && response_progress(inspection->response)->status;
    if (!answered)
        evbuffer_add_buffer(inspection->client->out, answer);
    stop_carrying(inspection, !answered);
    nudge(inspection);
}

static void complain(struct inspection *inspection, const struct error *err)
{
    inspection->events->on_problem(inspection->arg, err);
}

static void sniff(struct inspection *inspection)
{
    unsigned char first;
    if (evbuffer_copyout(inspection->client->in, &first, 1) == 1) {
        inspection->phase = PHASE_READING;
        if (first == TLS_HANDSHAKE) {
            inspection->is_https = true;
            wire_start_tls(inspection->client, tls_for_client(inspection->host));
        }
        if (inspection->is_https && inspection->origin)
            wire_start_tls(inspection->origin, tls_for_origin(inspection->host));
    } else if (inspection->client->ended) {
        begin_closing(inspection, true);
    }
}

static void complain_of_client(struct inspection *inspection)
{
    struct error err;
    if (ERR_GET_REASON(inspection->client->tls_error) == SSL_R_NO_APPLICATION_PROTOCOL)
        fail(&err, "http2_only", "this host is inspected, so its client must offer HTTP/1.1");
    else
        fail(&err, "client_tls_failed", "the client did not accept the proxy's certificate");
    complain(inspection, &err);
}

static void read_request(struct inspection *inspection)
{
    struct error err;
    const struct wire *client = inspection->client;
    int taken = reader_take_head(inspection->reader, client->in, &inspection->request, &err);
    if (taken < 0 ||
        (taken && request_check(&inspection->request, inspection->host, inspection->port, &err))) {
        complain(inspection, &err);
    } else if (taken) {
        inspection->phase = PHASE_JUDGING;
        inspection->events->on_request(inspection->arg, &inspection->request, inspection->is_https);
    } else if (client->ended && client->tls && !SSL_is_init_finished(client->tls) && client->tls_error) {
        complain_of_client(inspection);
    } else if (client->ended) {
        begin_closing(inspection, true);
    }
}

void inspection_pass(struct inspection *inspection, const struct treatment *treatment)
{
    if (inspection->phase != PHASE_JUDGING)
        return;
    if (!inspection->origin) {
        inspection->origin = wire_new(inspection->share, take_turn, inspection);
        inspection->wants_socket = true;
        if (inspection->is_https)
            wire_start_tls(inspection->origin, tls_for_origin(inspection->host));
    }
    struct treatment applied = *treatment;
    applied.credential_count = inspection->origin->tls ? treatment->credential_count : 0;
    AUTO_FREE char *authority = inspection->port == (inspection->is_https ? 443 : 80)
                                    ? xstrdup(inspection->host)
                                    : xprintf("%s:%d", inspection->host, inspection->port);
    request_write_head(&inspection->request, authority, &applied, inspection->origin->out);
    inspection->response = response_new(&inspection->request, treatment->masks, inspection->client->out);
    inspection->request_done = inspection->status_told = false;
    inspection->is_guarded = treatment->guarded;
    inspection->phase = PHASE_CARRYING;
    nudge(inspection);
}

bool inspection_mask_too(struct inspection *inspection, json_t *masks)
{
    return !inspection->response || response_mask_too(inspection->response, masks);
}

void inspection_give_origin(struct inspection *inspection, int origin)
{
    wire_attach(inspection->origin, origin);
    nudge(inspection);
}

static void on_request_data(void *arg, const char *data, size_t size)
{
    const struct inspection *inspection = arg;
    message_write_data(inspection->origin->out, inspection->request.framing, data, size);
}

static int carry_request(struct inspection *inspection, struct error *err)
{
    struct wire *client = inspection->client;
    if (!inspection->request_done) {
        int taken = reader_take_body(inspection->reader, client->in, on_request_data, inspection, err);
        if (taken < 0)
            return fail(err, "bad_request", "the body's chunked framing is malformed");
        inspection->request_done = taken;
        if (taken)
            message_write_end(inspection->origin->out, inspection->request.framing);
    }
    if (response_progress(inspection->response)->status == 101)
        buffer_move(inspection->origin->out, client->in);
    return 0;
}

static int check_origin_tls(const struct wire *origin, struct error *err)
{
    if (!origin->tls || !origin->ended || SSL_is_init_finished(origin->tls) ||
        evbuffer_get_length(origin->in))
        return 0;
    long verdict = SSL_get_verify_result(origin->tls);
    if (verdict != X509_V_OK)
        return fail(err, "origin_certificate", "the host's certificate was not accepted: %s",
                    X509_verify_cert_error_string(verdict));
    return fail(err, "origin_tls_failed", "the host did not keep to TLS 1.2 or 1.3");
}

static void end_request(struct inspection *inspection)
{
    struct response_progress progress = *response_progress(inspection->response);
    inspection->events->on_outcome(inspection->arg);
    if (!progress.client_reusable || !inspection->request_done) {
        begin_closing(inspection, true);
        return;
    }
    bool is_suspect =
        inspection->is_guarded && request_body_may_be_unread(&inspection->request, progress.status);
    response_free(TAKE(inspection->response));
    reader_reset(inspection->reader);
    inspection->origin_is_used = true;
    if (!progress.origin_reusable || is_suspect || wire_backlog(inspection->origin))
        drop_origin(inspection);
    inspection->phase = PHASE_READING;
}

/* A plain-text client may half-close and still wait for its answer. One that speaks TLS never does, so a TLS
 * origin is not told of a half-close either. */
static void follow_client_end(struct inspection *inspection)
{
    if (inspection->client->tls || (inspection->is_https && !inspection->request_done))
        begin_closing(inspection, false);
    else if (!inspection->is_https && inspection->origin->readable)
        wire_finish(inspection->origin, true);
}

static void carry(struct inspection *inspection)
{
    struct error err;
    const struct wire *origin = inspection->origin;
    const struct response_progress *progress = response_progress(inspection->response);
    /* A kept connection may close just as it is used. The client sees the same, and so knows to try again. */
    if (inspection->origin_is_used && origin->ended && !progress->status &&
        !evbuffer_get_length(origin->in) && !origin->tls_error) {
        begin_closing(inspection, true);
        return;
    }
    bool failed = carry_request(inspection, &err) || check_origin_tls(origin, &err) ||
                  (wire_backlog(inspection->client) < HIGH_WATER &&
                   response_take(inspection->response, origin->in, origin->ended, HIGH_WATER, &err)) ||
                  (!progress->done && carry_request(inspection, &err));
    if (progress->status && !inspection->status_told) {
        inspection->status_told = true;
        inspection->events->on_status(inspection->arg, progress->status);
    }
    if (failed)
        complain(inspection, &err);
    else if (progress->done)
        end_request(inspection);
    else if (inspection->client->ended)
        follow_client_end(inspection);
}

/* An origin should send nothing between requests. If it does, it is dropped, so that those bytes are not
 * taken for the next response. */
static void watch_idle_origin(struct inspection *inspection)
{
    const struct wire *origin = inspection->origin;
    if (origin && (origin->ended || origin->deaf || evbuffer_get_length(origin->in)))
        drop_origin(inspection);
}

static void advance(struct inspection *inspection)
{
    struct wire *client = inspection->client;
    if (inspection->phase < PHASE_CARRYING)
        watch_idle_origin(inspection);
    if (inspection->phase < PHASE_CLOSING && client->deaf)
        begin_closing(inspection, false);
    switch (inspection->phase) {
    case PHASE_SNIFFING:
        sniff(inspection);
        break;
    case PHASE_READING:
        read_request(inspection);
        break;
    case PHASE_JUDGING:
        if (client->ended) /* a request that its client has given up must not be sent after a yes */
            begin_closing(inspection, true);
        break;
    case PHASE_CARRYING:
        carry(inspection);
        break;
    case PHASE_CLOSING:
        /* Closing a socket with unread input could lose the answer, so the input is dropped for a while. */
        evbuffer_drain(client->in, evbuffer_get_length(client->in));
        if (!wire_backlog(client))
            timer_within(inspection->ending, client->ended ? 0 : CLOSING_SECONDS);
        break;
    }
}

static void set_flow(struct inspection *inspection)
{
    struct wire *client = inspection->client, *origin = inspection->origin;
    bool carrying = inspection->phase == PHASE_CARRYING;
    wire_set_reading(client, evbuffer_get_length(client->in) < MESSAGE_HEAD_MAX &&
                                 (!carrying || wire_backlog(origin) < HIGH_WATER));
    if (!origin)
        return;
    bool has_room = !carrying || wire_backlog(client) < HIGH_WATER;
    wire_set_reading(origin, has_room && !(carrying && response_is_behind(inspection->response)));
}

static void take_turn(void *arg)
{
    struct inspection *inspection = arg;
    inspection->turning = true;
    enum phase before;
    do {
        before = inspection->phase;
        advance(inspection);
        if (inspection->wants_socket) {
            inspection->wants_socket = false;
            inspection->events->on_need_origin(inspection->arg);
        }
    } while (before != inspection->phase);
    size_t backlog = wire_backlog(inspection->client);
    bool was_deaf = inspection->client->deaf;
    wire_flush(inspection->client);
    if (inspection->origin)
        wire_flush(inspection->origin);
    set_flow(inspection);
    inspection->turning = false;
    /* Work may have stopped because the client's buffer was full. If the flush has just made room, no socket
     * event will restart that work, so another turn is scheduled. */
    bool made_room = backlog >= HIGH_WATER && wire_backlog(inspection->client) < HIGH_WATER;
    if (was_deaf != inspection->client->deaf ||
        (inspection->phase == PHASE_CLOSING && backlog && !wire_backlog(inspection->client)) ||
        (made_room && inspection->phase == PHASE_CARRYING &&
         (response_is_behind(inspection->response) || inspection->origin->ended ||
          evbuffer_get_length(inspection->origin->in))))
        timer_set(inspection->turn, SHARE_NEXT_TURN);
}

static void on_nudged(void *arg)
{
    struct inspection *inspection = arg;
    share_run(inspection->share, &inspection->task);
}

static void on_ending(void *arg)
{
    const struct inspection *inspection = arg;
    inspection->events->on_end(inspection->arg);
}

struct inspection *inspection_new(struct bufferevent *client, int origin, const char *host, int port,
                                  bool is_https, struct share *share, const struct inspection_events *events,
                                  void *arg)
{
    struct inspection *inspection = xcalloc(sizeof *inspection);
    *inspection = (struct inspection){.host = host,
                                      .port = port,
                                      .is_https = is_https,
                                      .client = wire_new(share, take_turn, inspection),
                                      .origin = wire_new(share, take_turn, inspection),
                                      .reader = reader_new(true),
                                      .share = share,
                                      .task = {.run = take_turn, .arg = inspection},
                                      .turn = timer_new(on_nudged, inspection),
                                      .ending = timer_new(on_ending, inspection),
                                      .events = events,
                                      .arg = arg};
    wire_attach(inspection->origin, origin);
    wire_attach(inspection->client, bufferevent_getfd(client));
    evbuffer_unfreeze(bufferevent_get_output(client), 1);
    evbuffer_add_buffer(inspection->client->out, bufferevent_get_output(client));
    evbuffer_add_buffer(inspection->client->in, bufferevent_get_input(client));
    bufferevent_setfd(client, -1);
    bufferevent_free(client);
    wire_flush(inspection->client);
    nudge(inspection);
    return inspection;
}

void inspection_free(struct inspection *inspection)
{
    if (!inspection)
        return;
    response_free(inspection->response);
    reader_free(inspection->reader);
    wire_free(inspection->client);
    wire_free(inspection->origin);
    share_cancel(&inspection->task);
    timer_free(inspection->turn);
    timer_free(inspection->ending);
    free(inspection);
}

uint64_t inspection_sent(const struct inspection *inspection)
{
    return inspection->sent + (inspection->origin ? inspection->origin->sent : 0);
}

uint64_t inspection_received(const struct inspection *inspection)
{
    return inspection->received + (inspection->origin ? inspection->origin->received : 0);
}
