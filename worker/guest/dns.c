#include "worker/guest/dns.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"
#include "worker/guest/dns_answer.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#define DNS_PORT 53
#define QUERIES_A_TURN 32 /* so that a flood of them leaves time for commands */

static void on_query(int fd, short what, void *arg)
{
    for (int i = 0; i < QUERIES_A_TURN; i++) {
        uint8_t query[DNS_REPLY_MAX], reply[DNS_REPLY_MAX]; /* a longer query loses only its options */
        struct sockaddr_in peer;
        socklen_t peer_size = sizeof peer;
        ssize_t got = recvfrom(fd, query, sizeof query, 0, (struct sockaddr *)&peer, &peer_size);
        if (got < 0)
            return;
        size_t size = dns_answer(query, (size_t)got, reply);
        if (size)
            sendto(fd, reply, size, 0, (struct sockaddr *)&peer, peer_size);
    }
}

int dns_open(struct error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr.s_addr = inet_addr(GUEST_RESOLVER)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* A name server of the sandbox's own may then still bind 0.0.0.0. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, (struct sockaddr *)&address, sizeof address))
        return fail_errno(err, "listen on " GUEST_RESOLVER " for DNS");
    /* Room for a burst of lookups, since a client waits seconds before it repeats one that was dropped. */
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){MIB}, sizeof(int));
    return event_add(must(event_new(loop, TAKE_FD(fd), EV_READ | EV_PERSIST, on_query, NULL)), NULL);
}
