/* The web app behind the reverse proxies. It does as little as an app can, so that what is measured is the
 * proxy. It is static, so that the same program runs in a sandbox and on the host.
 *
 *     app PORT MIB    answers /large with that many MiB, and any other path with six bytes
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static char block[1024 * 1024];

static bool say(int fd, const char *bytes, size_t size)
{
    return write(fd, bytes, size) == (ssize_t)size;
}

/* A proxy on this machine sends a head in one piece. Returns whether the connection goes on. */
static bool answer(int fd, long mebibytes)
{
    static const char small[] =
        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 6\r\n\r\nhello\n";
    char head[4096];
    if (read(fd, head, sizeof head) < 10)
        return false;
    if (strncmp(head, "GET /large", 10) != 0)
        return say(fd, small, sizeof small - 1);
    bool is_open =
        dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: %ld\r\n\r\n", mebibytes * (long)sizeof block) > 0;
    while (is_open && mebibytes--)
        is_open = say(fd, block, sizeof block);
    return is_open;
}

static void watch(int poller, int fd)
{
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}))
        err(1, "watch a socket");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "see the top of tests/bench/app.c for the arguments");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtol(argv[1], NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), poller = epoll_create1(EPOLL_CLOEXEC);
    if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SOMAXCONN))
        err(1, "listen");
    signal(SIGPIPE, SIG_IGN);
    watch(poller, listener);
    for (struct epoll_event events[64];;) {
        for (int i = epoll_wait(poller, events, 64, -1); i-- > 0;) {
            if (events[i].data.fd == listener)
                watch(poller, accept4(listener, NULL, NULL, SOCK_CLOEXEC));
            else if (!answer(events[i].data.fd, strtol(argv[2], NULL, 10)))
                close(events[i].data.fd);
        }
    }
}
