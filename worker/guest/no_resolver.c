/* libevent refers to the C library's resolver, which would load shared objects from the sandbox's own root.
 * The guest resolves nothing, so these keep that code out of it. */
#include <netdb.h>
#include <stddef.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found)
{
    return EAI_FAIL;
}

void freeaddrinfo(struct addrinfo *found)
{
}

struct protoent *getprotobynumber(int number)
{
    return NULL;
}

struct servent *getservbyname(const char *name, const char *protocol)
{
    return NULL;
}
