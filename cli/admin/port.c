#include "cli/admin/port.h"

#include "paddock/base/memory.h"

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A socket that is bound but does not listen lets a listener with SO_REUSEADDR share its port, while the
 * kernel hands that port to nobody who asks for a free one. */
static int hold(struct port *port, const struct addrinfo *address)
{
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in6 bound = {0}; /* the port is at the same place in both families */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, address->ai_addr, address->ai_addrlen) ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}))
        return -1;
    port->fd = TAKE_FD(fd);
    port->number = ntohs(bound.sin6_port);
    return 0;
}

int port_reserve(struct port *port, const char *address, struct error *err)
{
    const char *colon = strrchr(address, ':');
    int length = colon ? (int)(colon - address) : 0;
    bool bracketed = length > 2 && address[0] == '[';
    AUTO_FREE char *host = xprintf("%.*s", length - 2 * bracketed, address + bracketed);
    struct addrinfo *found;
    if (!length || !colon[1] || strtoul(colon + 1, NULL, 10) > UINT16_MAX ||
        getaddrinfo(host, colon + 1,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found))
        return fail(err, "invalid_request", "%s is not ADDRESS:PORT, such as 127.0.0.1:7420", address);
    int result = hold(port, found) ? fail_errno(err, "listen on %s (--listen chooses another)", address) : 0;
    freeaddrinfo(found);
    snprintf(port->address, sizeof port->address, "%.*s:%d", length, address, port->number);
    return result;
}
