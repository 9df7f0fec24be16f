/* One request. libmicrohttpd pulls (it calls us until we answer) and owners push (they act when their own
 * work ends), so the connection is suspended whenever the owner has not yet said what comes next. */
#include "common/http/private.h"

#include "paddock/base/json.h"
#include "paddock/net/tcp.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#define IDLE_SECONDS 75 /* between two requests on one connection */
#define PROBE_SECONDS 2
#define STREAM_BLOCK (256 * KIB)

struct http_request {
    struct http_connection *connection;
    const char *method, *path;
    char *bearer;
    bool offered, suspended, watched, aborted;
    struct event *left; /* the client closed a suspended connection */

    bool past_headers, reading, paused;
    struct timer *probe; /* while a streamed body is read */
    size_t limit;
    struct evbuffer *body;

    int status; /* not 0 once the owner has answered */
    json_t *headers;
    struct evbuffer *appended; /* names and values, each with its NUL */
    struct MHD_Response *response;
    struct evbuffer *stream;
    bool stream_ended;
    struct MHD_UpgradeResponseHandle *upgrade;

    void *arg;
    void (*on_close)(void *arg);
    void (*on_body)(void *arg, struct evbuffer *body);
    bool (*on_data)(void *arg, const void *data, size_t size);
    void (*on_drain)(void *arg);
    void (*on_socket)(void *arg, int fd, const void *early, size_t size);
};

/* libevent reports a reset as EV_READ, never as EV_CLOSED. Unread data is EV_READ too, hence the edge
 * trigger. */
#define LEAVING (EV_READ | EV_CLOSED | EV_ET | EV_PERSIST)

static void on_left(int fd, short what, void *arg)
{
    if (poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) > 0)
        http_abort(arg);
}

static void watch(struct http_request *request)
{
    if (!request->watched || !request->suspended)
        return;
    if (!request->left)
        request->left = must(event_new(loop, request->connection->fd, LEAVING, on_left, request));
    event_add(request->left, NULL);
}

static void suspend(struct http_request *request)
{
    request->suspended = true;
    MHD_suspend_connection(request->connection->handle);
    watch(request);
}

static void resume(struct http_request *request)
{
    if (!request->suspended)
        return;
    request->suspended = false;
    if (request->left)
        event_del(request->left);
    MHD_resume_connection(request->connection->handle);
    timer_set(request->connection->server->turn, 0);
}

struct framing {
    int lengths, encodings, hosts, keys;
    bool malformed;
};

static enum MHD_Result count_header(void *arg, enum MHD_ValueKind kind, const char *name, const char *value)
{
    struct framing *framing = arg;
    framing->lengths += !strcasecmp(name, "Content-Length");
    framing->hosts += !strcasecmp(name, "Host");
    framing->keys += !strcasecmp(name, "Authorization");
    if (!strcasecmp(name, "Transfer-Encoding")) {
        framing->encodings++;
        framing->malformed |= strcasecmp(value, "chunked") != 0;
    }
    framing->malformed |= !*name || strpbrk(name, " \t\r") || strchr(value, '\r');
    return MHD_YES;
}

/* libmicrohttpd accepts heads that a proxy in front of it could read differently. */
static bool is_ambiguous(struct MHD_Connection *handle)
{
    struct framing framing = {0};
    MHD_get_connection_values(handle, MHD_HEADER_KIND, count_header, &framing);
    return framing.malformed || framing.lengths + framing.encodings > 1 || framing.hosts > 1 ||
           framing.keys > 1;
}

uint64_t http_body_size(const struct http_request *request)
{
    const char *length = http_header(request, "Content-Length");
    if (http_header(request, "Transfer-Encoding"))
        return HTTP_UNKNOWN_SIZE;
    return length ? strtoull(length, NULL, 10) : 0;
}

static struct http_request *begin(struct MHD_Connection *handle, const char *method, const char *path)
{
    struct http_request *request = xcalloc(sizeof *request);
    request->connection = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->connection->request = request;
    request->method = method;
    request->path = path;
    timer_stop(request->connection->deadline);

    const char *authorization = http_header(request, "Authorization");
    if (authorization && !strncasecmp(authorization, "Bearer ", 7)) {
        const char *key = authorization + 7 + strspn(authorization + 7, " \t");
        request->bearer = must(strndup(key, strcspn(key, " \t")));
    }
    if (is_ambiguous(handle)) {
        request->offered = true;
        http_respond_problem(
            request,
            &(struct error){
                "invalid_request",
                "The request's headers are ambiguous. Send at most one of Content-Length and "
                "Transfer-Encoding: chunked, one Host, one Authorization, and no space in a header's name."},
            NULL);
    }
    return request;
}

static void end_reading(struct http_request *request, struct evbuffer *body)
{
    request->reading = false;
    timer_stop(request->connection->deadline);
    if (request->on_body)
        request->on_body(request->arg, body);
    else if (request->on_data)
        request->on_data(request->arg, "", 0);
}

static void take_data(struct http_request *request, const char *data, size_t size)
{
    if (request->on_data) {
        request->paused = !request->on_data(request->arg, data, size);
    } else if (evbuffer_get_length(request->body) + size > request->limit) {
        end_reading(request, NULL);
    } else {
        evbuffer_add(request->body, data, size);
    }
}

/* Returns whether the daemon should go on reading the body. */
static bool receive(struct http_request *request, bool first, const char *data, size_t *size)
{
    if (!request->reading || request->paused)
        return false;
    if (first)
        return true;
    if (*size) {
        take_data(request, data, *size);
        *size = 0;
        return true;
    }
    end_reading(request, request->body);
    return false;
}

enum MHD_Result http_request_advance(void *arg, struct MHD_Connection *handle, const char *path,
                                     const char *method, const char *version, const char *data, size_t *size,
                                     void **state)
{
    struct http_request *request = *state;
    if (!request) {
        *state = request = begin(handle, method, path);
        /* The daemon closes the connection if this first call answers. A request with no body gets a second
         * call at once, so it is answered from that one. */
        if (!request->status && !http_body_size(request)) {
            request->past_headers = true;
            return MHD_YES;
        }
    }
    if (!request->offered) {
        request->offered = true;
        request->connection->server->settings.on_request(request);
    }
    if (!request->status && !request->aborted && receive(request, !request->past_headers, data, size)) {
        request->past_headers = true;
        return MHD_YES;
    }
    if (request->aborted)
        return MHD_NO;
    if (request->status && *size) {
        /* The daemon takes no answer in the middle of a body. The deadline bounds the wait for its end. */
        timer_within(request->connection->deadline,
                     (double)request->connection->server->settings.request_seconds);
        *size = 0;
        return MHD_YES;
    }
    if (request->response) {
        struct MHD_Response *response = TAKE(request->response);
        if (request->connection->server->quiesced && request->status != MHD_HTTP_SWITCHING_PROTOCOLS)
            MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
        enum MHD_Result result = MHD_queue_response(handle, request->status, response);
        MHD_destroy_response(response);
        timer_stop(request->connection->deadline);
        return result;
    }
    if (!request->status)
        suspend(request);
    return MHD_YES;
}

void http_request_completed(void *arg, struct MHD_Connection *handle, void **state,
                            enum MHD_RequestTerminationCode reason)
{
    struct http_request *request = TAKE(*state);
    if (!request)
        return;
    if (request->on_close)
        request->on_close(request->arg);
    if (request->status && !request->past_headers && !request->aborted)
        http_linger_begin(request->connection);
    request->connection->request = NULL;
    request->connection->idle_since = loop_now();
    timer_set(request->connection->deadline, IDLE_SECONDS);
    timer_free(request->probe);
    if (request->left)
        event_free(request->left);
    if (request->body)
        evbuffer_free(request->body);
    if (request->stream)
        evbuffer_free(request->stream);
    if (request->appended)
        evbuffer_free(request->appended);
    if (request->response)
        MHD_destroy_response(request->response);
    json_decref(request->headers);
    free(request->bearer);
    free(request);
}

const char *http_method(const struct http_request *request)
{
    return request->method;
}

const char *http_path(const struct http_request *request)
{
    return request->path;
}

const char *http_target(const struct http_request *request)
{
    return request->connection->target;
}

bool http_is_secure(const struct http_request *request)
{
    const char *forwarded = http_header(request, "X-Forwarded-Proto");
    return request->connection->server->tls || (forwarded && !strncasecmp(forwarded, "https", 5));
}

struct header_walk {
    void (*visit)(void *arg, const char *name, const char *value);
    void *arg;
};

static enum MHD_Result visit_header(void *arg, enum MHD_ValueKind kind, const char *name, const char *value)
{
    const struct header_walk *walk = arg;
    walk->visit(walk->arg, name, value);
    return MHD_YES;
}

void http_each_header(const struct http_request *request,
                      void (*visit)(void *arg, const char *name, const char *value), void *arg)
{
    MHD_get_connection_values(request->connection->handle, MHD_HEADER_KIND, visit_header,
                              &(struct header_walk){visit, arg});
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection->handle, MHD_HEADER_KIND, name);
}

const char *http_bearer(const struct http_request *request)
{
    return request->bearer;
}

struct query_walk {
    int (*visit)(void *arg, const char *name, const char *value);
    void *arg;
    int result;
};

static enum MHD_Result visit_parameter(void *arg, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    struct query_walk *walk = arg;
    if (*name)
        walk->result = walk->visit(walk->arg, name, value ? value : "");
    return walk->result ? MHD_NO : MHD_YES;
}

int http_query(const struct http_request *request,
               int (*visit)(void *arg, const char *name, const char *value), void *arg)
{
    struct query_walk walk = {visit, arg, 0};
    MHD_get_connection_values(request->connection->handle, MHD_GET_ARGUMENT_KIND, visit_parameter, &walk);
    return walk.result;
}

void http_own(struct http_request *request, void (*on_close)(void *arg), void *arg)
{
    request->on_close = on_close;
    request->arg = arg;
}

void http_watch(struct http_request *request)
{
    request->watched = true;
    watch(request);
}

void http_read_body(struct http_request *request, size_t limit,
                    void (*on_body)(void *arg, struct evbuffer *body))
{
    uint64_t declared = http_body_size(request);
    if (declared != HTTP_UNKNOWN_SIZE && declared > limit) {
        on_body(request->arg, NULL);
        return;
    }
    request->reading = true;
    request->limit = limit;
    request->on_body = on_body;
    request->body = must(evbuffer_new());
    if (declared != HTTP_UNKNOWN_SIZE)
        evbuffer_expand(request->body, declared);
    http_set_deadline(request, true);
    resume(request);
}

void http_set_deadline(struct http_request *request, bool running)
{
    if (running)
        timer_set(request->connection->deadline,
                  (double)request->connection->server->settings.request_seconds);
    else
        timer_stop(request->connection->deadline);
}

/* The daemon misses the end of a connection that came together with its last bytes, and would wait for the
 * rest of the body. The shutdown makes it look again. */
static void probe(void *arg)
{
    struct http_request *request = arg;
    if (!request->reading)
        return;
    if (!recv(request->connection->fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT))
        shutdown(request->connection->fd, SHUT_RD);
    timer_set(request->probe, PROBE_SECONDS);
}

void http_read_stream(struct http_request *request, bool (*on_data)(void *arg, const void *data, size_t size))
{
    request->reading = true;
    request->paused = false;
    request->on_data = on_data;
    if (!request->probe)
        request->probe = timer_new(probe, request);
    timer_set(request->probe, PROBE_SECONDS);
    resume(request);
}

void http_read_more(struct http_request *request)
{
    if (!request->paused)
        return;
    request->paused = false;
    resume(request);
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    if (!request->headers)
        request->headers = json_object();
    json_object_set_new(request->headers, name, json_string(value));
}

void http_append_header(struct http_request *request, const char *name, const char *value)
{
    if (!request->appended)
        request->appended = must(evbuffer_new());
    evbuffer_add(request->appended, name, strlen(name) + 1);
    evbuffer_add(request->appended, value, strlen(value) + 1);
}

static void add_appended(struct evbuffer *appended, struct MHD_Response *response)
{
    const char *name = (const char *)evbuffer_pullup(appended, -1),
               *end = name + evbuffer_get_length(appended);
    for (const char *value; name < end; name = value + strlen(value) + 1) {
        value = name + strlen(name) + 1;
        MHD_add_response_header(response, name, value);
    }
}

/* Takes the response. Only the first answer counts. */
static void answer(struct http_request *request, int status, const char *type, struct MHD_Response *response)
{
    const char *name;
    json_t *value;
    if (request->status) {
        MHD_destroy_response(response);
        return;
    }
    if (type)
        MHD_add_response_header(response, "Content-Type", type);
    json_object_foreach (request->headers, name, value)
        MHD_add_response_header(response, name, json_string_value(value));
    if (request->appended)
        add_appended(request->appended, response);
    request->status = status;
    request->response = response;
    resume(request);
}

void http_respond(struct http_request *request, int status, const char *type, const void *body, size_t size)
{
    answer(request, status, type,
           must(MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY)));
}

void http_respond_printed(struct http_request *request, int status, char *json)
{
    answer(request, status, "application/json",
           must(MHD_create_response_from_buffer(strlen(json), json, MHD_RESPMEM_MUST_FREE)));
}

void http_respond_json(struct http_request *request, int status, const json_t *body)
{
    if (body)
        http_respond_printed(request, status, json_print(body));
    else
        http_respond(request, status, NULL, NULL, 0);
}

void http_respond_problem(struct http_request *request, const struct error *err, json_t *extra)
{
    int status = error_status(err->code);
    json_auto_t *problem =
        json_pack("{s:s,s:s,s:i,s:s,s:o}", "type", "about:blank", "title", MHD_get_reason_phrase_for(status),
                  "status", status, "code", status == 500 ? "internal" : err->code, "detail",
                  json_from_bytes(err->detail, strlen(err->detail)));
    json_object_update_missing(problem, extra);
    if (status == 401)
        http_add_header(request, "WWW-Authenticate", "Bearer");
    if (status == 423 || status == 429 || status == 503)
        http_add_header(request, "Retry-After", "1");
    AUTO_FREE char *text = json_print(problem);
    http_respond(request, status, "application/problem+json", text, strlen(text));
}

static ssize_t pull_stream(void *arg, uint64_t position, char *block, size_t room)
{
    struct http_request *request = arg;
    if (!evbuffer_get_length(request->stream) && !request->stream_ended && !request->aborted &&
        request->on_drain)
        request->on_drain(request->arg);
    if (request->aborted)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (evbuffer_get_length(request->stream))
        return evbuffer_remove(request->stream, block, room);
    if (request->stream_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    suspend(request);
    return 0;
}

struct evbuffer *http_stream_begin(struct http_request *request, int status, const char *type, uint64_t size,
                                   void (*on_drain)(void *arg))
{
    request->stream = must(evbuffer_new());
    request->on_drain = on_drain;
    request->watched = true;
    /* The daemon builds chunks in the connection's own buffer, so a large block would only waste memory in
     * each waiting stream. */
    size_t block = size == HTTP_UNKNOWN_SIZE ? KIB : MIN(size + 1, STREAM_BLOCK);
    struct MHD_Response *response =
        must(MHD_create_response_from_callback(size, block, pull_stream, request, NULL));
    /* The daemon sends the last chunk even after the answer to a HEAD, where a client takes it for the next
     * answer. With this flag it uses no chunks, and closes the connection. */
    if (size == HTTP_UNKNOWN_SIZE && !strcmp(request->method, "HEAD"))
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    answer(request, status, type, response);
    return request->stream;
}

void http_stream_flush(struct http_request *request)
{
    resume(request);
}

void http_stream_end(struct http_request *request)
{
    request->stream_ended = true;
    resume(request);
}

void http_abort(struct http_request *request)
{
    request->aborted = true;
    shutdown(request->connection->fd, SHUT_RDWR);
    http_upgrade_close(request);
    resume(request);
}

static void on_upgraded(void *arg, struct MHD_Connection *handle, void *state, const char *early, size_t size,
                        int fd, struct MHD_UpgradeResponseHandle *upgrade)
{
    struct http_request *request = arg;
    request->upgrade = upgrade;
    /* The daemon has just cleared TCP_NODELAY. The second of two small writes would then wait 40 ms. */
    tcp_tune(fd);
    request->on_socket(request->arg, fd, early, size);
}

void http_upgrade(struct http_request *request, const char *protocol,
                  void (*on_socket)(void *arg, int fd, const void *early, size_t size))
{
    request->on_socket = on_socket;
    http_add_header(request, "Upgrade", protocol);
    answer(request, MHD_HTTP_SWITCHING_PROTOCOLS, NULL,
           must(MHD_create_response_for_upgrade(on_upgraded, request)));
}

void http_upgrade_close(struct http_request *request)
{
    if (!request->upgrade)
        return;
    MHD_upgrade_action(TAKE(request->upgrade), MHD_UPGRADE_ACTION_CLOSE);
    timer_set(request->connection->server->turn, 0);
}
