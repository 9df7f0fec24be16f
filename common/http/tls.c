/* Accepts TLS, and hands libmicrohttpd the plain side as a socket pair. The library's own TLS cannot carry an
 * upgraded connection: it drops half-closes, and some versions copy four bytes at a time. */
#include "common/http/private.h"

#include "paddock/net/relay.h"
#include "paddock/net/tcp.h"

#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LOOK_SECONDS 60
#define REST_SECONDS 0.1

struct session {
    TAILQ_ENTRY(session) link;
    struct http_tls *tls;
    struct relay *relay;
    struct bufferevent *outer, *inner; /* the relay's */
    struct timer *look;
    bool abandoned;
};

struct http_tls {
    SSL_CTX *context;
    struct MHD_Daemon *daemon;
    struct evconnlistener *listener;
    struct timer *rest, *turn;
    TAILQ_HEAD(, session) sessions;
    int count;
};

static void session_end(void *arg)
{
    AUTO_FREE struct session *session = arg;
    TAILQ_REMOVE(&session->tls->sessions, session, link);
    session->tls->count--;
    relay_free(session->relay);
    timer_free(session->look);
}

/* Once the daemon has closed its side, the peer has one more period to take the rest and leave. */
static void on_look(void *arg)
{
    struct session *session = arg;
    if (session->abandoned) {
        session_end(session);
        return;
    }
    session->abandoned = poll(&(struct pollfd){.fd = bufferevent_getfd(session->inner)}, 1, 0) > 0;
    timer_set(session->look, LOOK_SECONDS);
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *peer, int size, void *arg)
{
    struct http_tls *tls = arg;
    int pair[2];
    if (tls->count >= HTTP_CONNECTIONS_MAX ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair)) {
        close(fd);
        return;
    }
    tcp_tune(fd);
    struct session *session = xcalloc(sizeof *session);
    *session = (struct session){.tls = tls,
                                .outer = must(bufferevent_openssl_socket_new(
                                    loop, fd, must(SSL_new(tls->context)), BUFFEREVENT_SSL_ACCEPTING,
                                    BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS)),
                                .inner = must(bufferevent_socket_new(loop, pair[0], BEV_OPT_CLOSE_ON_FREE)),
                                .look = timer_new(on_look, session)};
    session->relay = relay_new(session->outer, session->inner, session_end, session);
    timer_set(session->look, LOOK_SECONDS);
    TAILQ_INSERT_TAIL(&tls->sessions, session, link);
    tls->count++;
    MHD_add_connection(tls->daemon, pair[1], peer, size); /* it closes the socket if it fails */
    timer_set(tls->turn, 0);
}

/* With no descriptor to spare, the listener would stay ready and spin. */
static void on_accept_failed(struct evconnlistener *listener, void *arg)
{
    evconnlistener_disable(listener);
    timer_set(((struct http_tls *)arg)->rest, REST_SECONDS);
}

static void on_rested(void *arg)
{
    struct http_tls *tls = arg;
    if (tls->listener)
        evconnlistener_enable(tls->listener);
}

struct http_tls *http_tls_new(const struct http_settings *settings, struct error *err)
{
    struct http_tls *tls = xcalloc(sizeof *tls);
    *tls = (struct http_tls){.context = must(SSL_CTX_new(TLS_server_method())),
                             .rest = timer_new(on_rested, tls)};
    TAILQ_INIT(&tls->sessions);
    SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION);
    /* A missing TLS close is no error: HTTP's own framing shows whether a message is complete. */
    SSL_CTX_set_options(tls->context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(tls->context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb_userdata(tls->context, ""); /* or it would ask at the terminal */
    if (SSL_CTX_use_certificate_chain_file(tls->context, settings->tls_certificate) == 1 &&
        SSL_CTX_use_PrivateKey_file(tls->context, settings->tls_key, SSL_FILETYPE_PEM) == 1 &&
        SSL_CTX_check_private_key(tls->context) == 1)
        return tls;
    const char *reason = ERR_reason_error_string(ERR_get_error());
    fail(err, "invalid_request",
         "cannot serve TLS (%s): %s must be a readable PEM chain, and %s its key, with no passphrase",
         reason ? reason : "a file cannot be read", settings->tls_certificate, settings->tls_key);
    http_tls_free(tls);
    return NULL;
}

void http_tls_listen(struct http_server *server, int fd)
{
    struct http_tls *tls = server->tls;
    tls->daemon = server->daemon;
    tls->turn = server->turn;
    tls->listener =
        must(evconnlistener_new(loop, on_accept, tls, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd));
    evconnlistener_set_error_cb(tls->listener, on_accept_failed);
}

void http_tls_quiesce(struct http_tls *tls)
{
    if (tls->listener)
        evconnlistener_free(TAKE(tls->listener));
}

bool http_server_has_unsent(const struct http_server *server)
{
    const struct session *session;
    if (!server || !server->tls)
        return false;
    TAILQ_FOREACH (session, &server->tls->sessions, link) {
        int unread = 0;
        ioctl(bufferevent_getfd(session->inner), FIONREAD, &unread);
        if (unread || evbuffer_get_length(bufferevent_get_output(session->outer)))
            return true;
    }
    return false;
}

void http_tls_free(struct http_tls *tls)
{
    if (!tls)
        return;
    http_tls_quiesce(tls);
    TAILQ_FOREACH_SAFE (session, &tls->sessions, link)
        session_end(session);
    timer_free(tls->rest);
    SSL_CTX_free(tls->context);
    free(tls);
}
