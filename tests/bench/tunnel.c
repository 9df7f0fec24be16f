/* The load generator for proxies. It is static, so that the same program runs in a sandbox and on the host.
 *
 *     tunnel get PROXY_PORT HOST:PORT PATH COUNT   fetch PATH, each time through a new tunnel; prints as load
 * does tunnel held PROXY_PORT HOST:PORT             print the monotonic time at which the tunnel opened
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char buffer[256 * 1024];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void say(int fd, const char *method, const char *target, const char *host)
{
    int size = snprintf(buffer, sizeof buffer, "%s %s HTTP/1.1\r\nHost: %s\r\n\r\n", method, target, host);
    if (write(fd, buffer, size) != size)
        err(1, "send %s", method);
}

/* Reads the head of a 200 answer into the buffer. Gives how much of the body came with it. */
static long read_head(int fd, const char *method)
{
    const char *end = NULL;
    long used = 0;
    while (!end) {
        ssize_t got = read(fd, buffer + used, 4096 - used);
        if (got <= 0)
            errx(1, "no answer to %s: %s", method, got ? strerror(errno) : "the connection ended");
        buffer[used += got] = '\0';
        end = strstr(buffer, "\r\n\r\n");
    }
    if (strncmp(buffer + strlen("HTTP/1.1"), " 200", 4) != 0)
        errx(1, "refused: %s", buffer);
    return buffer + used - (end + 4);
}

static int open_tunnel(const char *proxy_port, const char *target)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtol(proxy_port, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 60}, sizeof(struct timeval)) ||
        connect(fd, (struct sockaddr *)&address, sizeof address))
        err(1, "connect to the proxy");
    say(fd, "CONNECT", target, target);
    read_head(fd, "CONNECT");
    return fd;
}

static void fetch(const char *proxy_port, const char *target, const char *path)
{
    static const char header[] = "\r\nContent-Length:";
    int fd = open_tunnel(proxy_port, target);
    say(fd, "GET", path, target);
    long got = read_head(fd, "GET");
    const char *length = strstr(buffer, header);
    if (!length)
        errx(1, "the answer has no length");
    for (long left = strtol(length + strlen(header), NULL, 10) - got; left > 0; left -= got)
        if ((got = read(fd, buffer, sizeof buffer)) <= 0)
            errx(1, "the answer was cut short");
    close(fd);
}

int main(int argc, char **argv)
{
    if (argc == 4 && !strcmp(argv[1], "held")) {
        open_tunnel(argv[2], argv[3]);
        printf("%.6f\n", now());
        return 0;
    }
    if (argc != 6 || strcmp(argv[1], "get") != 0)
        errx(2, "see the top of tests/bench/tunnel.c for the arguments");
    long count = strtol(argv[5], NULL, 10);
    double first = now();
    printf("{\"ms\":[");
    for (long i = 0; i < count; i++) {
        double start = now();
        fetch(argv[2], argv[3], argv[4]);
        printf("%s%.4f", i ? "," : "", (now() - start) * 1000);
    }
    printf("],\"per_second\":%f}\n", (double)count / (now() - first));
    return 0;
}
