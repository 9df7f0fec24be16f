/* `paddock forward`: listens on loopback, and gives each connection a process and a tunnel of its own. */
#include "cli/client/session.h"
#include "cli/client/tunnel.h"
#include "cli/commands/commands.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONNECTIONS_MAX 256
#define CHECK_MS 500

static int parse_port(const char *text, char end, int least, struct error *err)
{
    char *after;
    long port = strtol(text, &after, 10);
    if (after == text || *after != end || port < least || port > UINT16_MAX)
        return fail(err, "invalid_request", "give a port from 1 to 65535, or LOCAL:PORT, as in 8080:80");
    return (int)port;
}

/* Sets `*port` to the one that it got. */
static int listen_on(int *port, struct error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&address, &size))
        return fail(
            err, "conflict",
            "cannot listen on 127.0.0.1:%d (%m); give LOCAL:PORT, where a LOCAL of 0 takes a free one",
            *port);
    *port = ntohs(address.sin_port);
    return TAKE_FD(fd);
}

static _Noreturn void carry(const struct client *client, const char *path, int connection, pid_t parent)
{
    struct error err;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(1);
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (tunnel_carry(client, path, connection, &err))
        output_error(&err);
    _exit(0);
}

static void serve(const struct client *client, const char *path, int listener)
{
    pid_t self = getpid();
    for (int children = 0; !interrupt_count();) {
        poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, CHECK_MS);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            children--;
        AUTO_CLOSE int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0)
            continue;
        pid_t child = children < CONNECTIONS_MAX ? fork() : -1;
        if (!child) {
            close(listener);
            carry(client, path, connection, self);
        }
        if (child < 0)
            output_line(stderr, "paddock: refused a connection, since %d are open", children);
        children += child > 0;
    }
}

int forward_main(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    const struct option_spec options[] = {SESSION_SCOPE_OPTIONS(&session), {0}};
    int count = options_parse("usage: paddock forward [OPTIONS] [LOCAL:]PORT\n\nPut a port of a sandbox's "
                              "loopback on this machine's, until Ctrl-C.\n"
                              "LOCAL is the same number unless given; 0 takes a free one.",
                              options, argc, argv, err);
    if (count != 1)
        return count < 0 ? -1 : fail(err, "invalid_request", "usage: paddock forward [OPTIONS] [LOCAL:]PORT");
    const char *ports = options_trim(argv[0]), *colon = strchr(ports, ':');
    int remote = parse_port(colon ? colon + 1 : ports, '\0', 1, err),
        local = colon ? parse_port(ports, ':', 0, err) : remote;
    if (remote < 0 || local < 0 || session_open(&session, SESSION_TENANT, err) ||
        session_enter(&session, SESSION_FIND, NULL, err))
        return -1;
    client_close(&session.client); /* so that no child shares its connection */
    AUTO_CLOSE int listener = listen_on(&local, err);
    if (listener < 0)
        return -1;
    interrupt_catch();
    output_line(stdout, "Forwarding 127.0.0.1:%d to port %d of the sandbox. Ctrl-C stops.", local, remote);
    serve(&session.client, PATH("/v1/scopes/%s/ports/%d", json_str(session.scope, "id"), remote), listener);
    return 0;
}
