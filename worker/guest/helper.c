#include "worker/guest/helper.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/net/relay.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/files/attempt.h"
#include "worker/guest/files/files.h"
#include "worker/guest/link.h"
#include "worker/guest/user.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECT_SECONDS 10

static int shared_file; /* the highest descriptor that a helper keeps */

int helper_open(struct error *err)
{
    shared_file = attempt_open(err);
    return shared_file < 0 ? -1 : 0;
}

static int connect_to(const void *address, socklen_t size)
{
    const struct sockaddr *peer = address;
    AUTO_CLOSE int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = CONNECT_SECONDS},
               sizeof(struct timeval));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connect(fd, peer, size) ? -1 : TAKE_FD(fd);
}

/* A server told to listen on "localhost" may have picked either family. */
static int connect_port(json_int_t port, struct error *err)
{
    struct sockaddr_in four = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
    if (port < 1 || port > UINT16_MAX)
        return fail(err, "invalid_request", "A port is a number from 1 to 65535.");
    int fd = connect_to(&four, sizeof four);
    if (fd < 0 && (fd = connect_to(&six, sizeof six)) < 0)
        return fail(err, "conflict", "Nothing listens on port %lld in the sandbox. Start the server first.",
                    port);
    return fd;
}

static void on_tunnel_end(void *arg)
{
    _exit(0);
}

static struct bufferevent *adopt(int fd)
{
    evutil_make_socket_nonblocking(fd);
    return must(bufferevent_socket_new(loop, fd, 0));
}

static void serve_port(int worker, const json_t *request)
{
    struct error err;
    int fd = connect_port(json_int(request, "port"), &err);
    json_auto_t *answer = fd < 0 ? error_to_json(&err) : json_object();
    if (frame_write(worker, answer, NULL, 0, &err) || fd < 0)
        return;
    loop = must(event_base_new());
    relay_new(adopt(worker), adopt(fd), on_tunnel_end, NULL);
    event_base_dispatch(loop);
}

static int refuse(int worker, struct error *err)
{
    /* The server passes on only the codes of file calls. */
    if (!strcmp(err->code, "forbidden"))
        fail(err, "permission_denied", "%s", err->detail);
    json_auto_t *answer = error_to_json(err);
    return frame_write(worker, answer, NULL, 0, err);
}

static void serve(json_int_t call)
{
    struct error err;
    struct user user;
    AUTO_FRAME struct frame request = {0};
    if (close_range(shared_file + 1, INT_MAX, 0))
        return;
    int fd = link_dial_once(json_pack("{s:s,s:I}", "type", "stream", "call", call));
    if (fd < 0 || frame_read(fd, GUEST_FRAME_MAX, &request, &err) < 1)
        return;
    if (user_find(json_text(request.head, "user"), &user, &err)) {
        refuse(fd, &err);
        return;
    }
    /* Its memory is a copy of the guest's, so it stays closed to the user's other processes. */
    if ((json_flag(request.head, "elevate") ? user_become_elevated : user_become)(&user) ||
        prctl(PR_SET_DUMPABLE, 0) || setenv("HOME", user.home, 1))
        return;
    if (json_is(request.head, "op", "port"))
        serve_port(fd, request.head);
    else
        files_serve(fd, request.head);
}

int helper_start(json_int_t call, struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return fail(err, "no_capacity",
                    "The sandbox has no room for another process. Cancel some commands, or stop it.");
    if (pid)
        return 0;
    serve(call);
    _exit(0);
}
