/* libmicrohttpd's daemon on the event loop, and the lifetime of its connections. */
#include "common/http/private.h"

#include "paddock/base/file.h"
#include "paddock/net/tcp.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#define NEXT_REQUEST_SECONDS 0.25
#define STALL_SECONDS 120 /* a client that neither sends nor reads, in the middle of a transfer */

static void on_deadline(void *arg)
{
    shutdown(((struct http_connection *)arg)->fd, SHUT_RDWR);
}

static void on_connection(void *arg, struct MHD_Connection *handle, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = arg;
    struct http_connection *connection = *context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        TAILQ_REMOVE(&server->connections, connection, link);
        timer_free(connection->deadline);
        free(connection->target);
        free(connection);
        return;
    }
    *context = connection = xcalloc(sizeof *connection);
    *connection = (struct http_connection){
        .server = server,
        .handle = handle,
        .idle_since = loop_now(),
        .deadline = timer_new(on_deadline, connection),
        .fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd};
    tcp_tune(connection->fd);
    timer_set(connection->deadline, (double)server->settings.request_seconds);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
}

static void turn(void *arg)
{
    struct http_server *server = arg;
    MHD_UNSIGNED_LONG_LONG milliseconds;
    MHD_run(server->daemon);
    /* A delay of 0 would run again in this turn, so a busy transfer would keep the loop from its other
     * sockets. */
    if (MHD_get_timeout(server->daemon, &milliseconds) == MHD_YES)
        timer_within(server->turn, (double)milliseconds / 1000 + 1e-9);
}

static void on_ready(int fd, short what, void *arg)
{
    turn(arg);
}

/* Decoding here would turn %2F into a separator and cut the text at %00. */
static size_t leave_encoded(void *arg, struct MHD_Connection *handle, char *text)
{
    return strlen(text);
}

/* The daemon takes the target apart, and a proxy must pass it on unchanged. */
static void *keep_target(void *arg, const char *target, struct MHD_Connection *handle)
{
    struct http_connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    free(connection->target);
    connection->target = xstrdup(target ? target : "");
    return NULL;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static int bind_address(struct http_server *server, const struct addrinfo *address, struct error *err)
{
    const struct http_settings *settings = &server->settings;
    if (!is_loopback(address->ai_addr) && !settings->tls_certificate && !settings->allow_plaintext)
        return fail(err, "invalid_request",
                    "%s is not a loopback address: give --tls-certificate and --tls-key, or waive TLS with "
                    "--allow-plaintext",
                    settings->listen);
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in6 bound = {0}; /* the port is at the same place in both families */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}))
        return fail_errno(err, "listen on %s", settings->listen);
    server->url = xprintf("%s://%.*s:%d", settings->tls_certificate ? "https" : "http",
                          (int)(strrchr(settings->listen, ':') - settings->listen), settings->listen,
                          ntohs(bound.sin6_port));
    return TAKE_FD(fd);
}

/* NULL if it is malformed. Free it with freeaddrinfo. */
static struct addrinfo *parse_listen(const char *listen)
{
    AUTO_FREE char *host = xstrdup(listen);
    char *port = strrchr(host, ':');
    struct addrinfo *found;
    if (port)
        *port++ = '\0';
    host[strcspn(host, "]")] = '\0';
    if (!port || !*port || strtol(port, NULL, 10) > UINT16_MAX ||
        getaddrinfo(host + (*host == '['), port,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found))
        return NULL;
    return found;
}

bool http_server_needs_tls(const char *listen)
{
    struct addrinfo *found = parse_listen(listen);
    if (!found)
        return false;
    bool local = is_loopback(found->ai_addr);
    freeaddrinfo(found);
    return !local;
}

static int open_socket(struct http_server *server, struct error *err)
{
    struct addrinfo *found = parse_listen(server->settings.listen);
    if (!found)
        return fail(err, "invalid_request",
                    "cannot listen on \"%s\": write ADDRESS:PORT, such as 127.0.0.1:7420",
                    server->settings.listen);
    int fd = bind_address(server, found, err);
    freeaddrinfo(found);
    return fd;
}

static int start(struct http_server *server, struct error *err)
{
    const struct http_settings *settings = &server->settings;
    if (!settings->tls_certificate != !settings->tls_key)
        return fail(err, "invalid_request", "give both --tls-certificate and --tls-key");
    if (settings->tls_key && !(server->tls = http_tls_new(settings, err)))
        return -1;
    int fd = open_socket(server, err);
    if (fd < 0)
        return -1;
    struct MHD_OptionItem plain[] = {
        {server->tls ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE |
            (server->tls ? MHD_USE_NO_LISTEN_SOCKET : 0),
        0, NULL, NULL, http_request_advance, NULL, MHD_OPTION_CONNECTION_LIMIT, HTTP_CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, STALL_SECONDS, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, http_request_completed, NULL, MHD_OPTION_UNESCAPE_CALLBACK,
        leave_encoded, NULL, MHD_OPTION_URI_LOG_CALLBACK, keep_target, NULL, MHD_OPTION_ARRAY, plain,
        MHD_OPTION_END);
    if (!server->daemon)
        return fail(err, "internal", "cannot serve HTTP on %s", settings->listen);
    if (server->tls)
        http_tls_listen(server, fd);
    int ready = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->ready = must(event_new(loop, ready, EV_READ | EV_PERSIST, on_ready, server));
    event_add(server->ready, NULL);
    timer_set(server->turn, 0);
    return 0;
}

struct http_server *http_server_open(const struct http_settings *settings, struct error *err)
{
    struct http_server *server = xcalloc(sizeof *server);
    server->settings = *settings;
    server->turn = timer_new(turn, server);
    TAILQ_INIT(&server->connections);
    TAILQ_INIT(&server->lingering);
    if (start(server, err))
        http_server_close(TAKE(server));
    return server;
}

const char *http_server_url(const struct http_server *server)
{
    return server->url;
}

bool http_server_expects_request(const struct http_server *server)
{
    const struct http_connection *connection;
    if (!server)
        return false;
    TAILQ_FOREACH (connection, &server->connections, link)
        if (!connection->request && loop_now() < connection->idle_since + NEXT_REQUEST_SECONDS)
            return true;
    return false;
}

void http_server_quiesce(struct http_server *server)
{
    server->quiesced = true;
    if (server->tls)
        http_tls_quiesce(server->tls);
    int fd = MHD_quiesce_daemon(server->daemon);
    if (fd >= 0)
        close(fd);
}

void http_server_close(struct http_server *server)
{
    if (!server)
        return;
    if (server->daemon) {
        /* The daemon must not be stopped while a connection is suspended. */
        struct http_connection *connection;
        MHD_run(server->daemon);
        TAILQ_FOREACH (connection, &server->connections, link)
            if (connection->request)
                http_abort(connection->request);
        MHD_run(server->daemon);
        event_free(server->ready);
        MHD_stop_daemon(server->daemon);
    }
    http_linger_end_all(server);
    http_tls_free(server->tls);
    timer_free(server->turn);
    free(server->url);
    free(server);
}
