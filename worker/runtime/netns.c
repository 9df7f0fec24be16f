#include "worker/runtime/netns.h"

#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"
#include "worker/runtime/container.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>

static int open_own(void)
{
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

bool netns_can_enter(const struct record *record)
{
    static bool can_return;
    if (!can_return) {
        AUTO_CLOSE int own = open_own();
        can_return = own >= 0 && !setns(own, CLONE_NEWNET);
    }
    return can_return && !container_hides_processes(record);
}

/* A socket stays in the namespace in which it was made. */
int netns_socket(int pidfd, int family)
{
    AUTO_CLOSE int own = open_own();
    if (own < 0 || setns(pidfd, CLONE_NEWNET))
        return -1;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (setns(own, CLONE_NEWNET))
        abort(); /* the worker must not go on in a tenant's network */
    return fd;
}

/* Its connections inherit the options. The host pays for their buffers, so those do not grow. */
int netns_listen_for_proxy(int pidfd)
{
    const int on = 1, buffer = 256 * KIB;
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(GUEST_PROXY_PORT),
                                        .sin_addr.s_addr = htonl(GUEST_PROXY_LISTENER)};
    AUTO_CLOSE int fd = netns_socket(pidfd, AF_INET);
    if (fd < 0 || setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof on) ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer) ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer) ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) || listen(fd, SOMAXCONN))
        return -1;
    return TAKE_FD(fd);
}
