#include "paddock/net/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#define PROBE_SECONDS 7

void tcp_tune(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){3}, sizeof(int));
}

void tcp_limit_stalls(int fd, unsigned seconds)
{
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(unsigned){seconds * 1000}, sizeof(unsigned));
}

size_t tcp_undelivered(int fd)
{
    int size = 0;
    struct tcp_info info;
    if (ioctl(fd, TIOCOUTQ, &size) || !size ||
        getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}))
        return 0;
    return info.tcpi_state == TCP_CLOSE ? 0 : (size_t)size; /* a reset leaves the count as it was */
}
