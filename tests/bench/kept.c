/* The load generator for reverse proxies. It is static, so that the same program runs in a sandbox and on the
 * host.
 *
 *     kept [--plain] ADDRESS PORT HOST PATH CONNECTIONS COUNT [HEADER]
 *
 * It fetches PATH COUNT times on each connection, over TLS unless told otherwise, and prints as load does. */
#include <arpa/inet.h>
#include <err.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CONNECTIONS_MAX 64

static char buffer[64 * 1024];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* With no context, it does without TLS. */
static BIO *dial(SSL_CTX *context, const char *address, const char *port, const char *host)
{
    struct sockaddr_in peer = {.sin_family = AF_INET,
                               .sin_port = htons(strtol(port, NULL, 10)),
                               .sin_addr.s_addr = inet_addr(address)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 60}, sizeof(struct timeval)) ||
        connect(fd, (struct sockaddr *)&peer, sizeof peer))
        err(1, "connect to %s", host);
    if (!context)
        return BIO_new_socket(fd, BIO_CLOSE);
    SSL *tls = SSL_new(context);
    BIO *secured = BIO_new(BIO_f_ssl());
    if (!SSL_set_fd(tls, fd) || !SSL_set_tlsext_host_name(tls, host) || SSL_connect(tls) != 1 ||
        !BIO_set_ssl(secured, tls, BIO_CLOSE))
        errx(1, "the handshake with %s failed", host);
    return secured;
}

static long take(BIO *peer, long at)
{
    int got = BIO_read(peer, buffer + at, (int)(sizeof buffer - 1 - at));
    if (got <= 0)
        errx(1, "the answer was cut short");
    buffer[at + got] = '\0';
    return got;
}

static void read_answer(BIO *peer)
{
    static const char header[] = "\r\nContent-Length:";
    long used = take(peer, 0);
    while (!strstr(buffer, "\r\n\r\n"))
        used += take(peer, used);
    const char *length = strstr(buffer, header), *body = strstr(buffer, "\r\n\r\n") + 4;
    if (strncmp(buffer, "HTTP/1.1 200", 12) != 0 || !length)
        errx(1, "refused: %s", buffer);
    for (long left = strtol(length + strlen(header), NULL, 10) - (buffer + used - body); left > 0;)
        left -= take(peer, 0);
}

/* A connection sends its next request as soon as its answer has been read. */
int main(int argc, char **argv)
{
    bool is_plain = argc > 1 && !strcmp(argv[1], "--plain");
    argc -= is_plain;
    argv += is_plain;
    long connections = argc == 7 || argc == 8 ? strtol(argv[5], NULL, 10) : 0;
    if (connections < 1 || connections > CONNECTIONS_MAX)
        errx(2, "see the top of tests/bench/kept.c for the arguments");
    long count = strtol(argv[6], NULL, 10);
    char request[1024];
    int size = snprintf(request, sizeof request, "GET %s HTTP/1.1\r\nHost: %s\r\n%s%s\r\n", argv[4], argv[3],
                        argv[7] ? argv[7] : "", argv[7] ? "\r\n" : "");
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    BIO *all[CONNECTIONS_MAX];
    SSL_CTX_set_read_ahead(context, 1);
    for (long i = 0; i < connections; i++)
        all[i] = dial(is_plain ? NULL : context, argv[1], argv[2], argv[3]);
    double start = now();
    for (long round = 0; round <= count; round++) {
        for (long i = 0; i < connections; i++) {
            if (round)
                read_answer(all[i]);
            if (round < count && BIO_write(all[i], request, size) != size)
                errx(1, "a request was not sent");
        }
    }
    double seconds = now() - start;
    printf("{\"ms\":[%.4f],\"per_second\":%f}\n", seconds * 1000 / (double)count,
           (double)(count * connections) / seconds);
    return 0;
}
