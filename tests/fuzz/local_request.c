/* Requests to the proxy, as it and the guest first look at them. One that the guest serves is for the
 * loopback. */
#include "paddock/protocol/local_request.h"

#include "paddock/base/memory.h"

#include <assert.h>
#include <netinet/in.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    struct local_request request;
    if (!local_request_parse(text, &request))
        return 0;
    assert(request.target < request.path && request.path < request.fields && request.fields <= strlen(text));
    const struct sockaddr_in *four = (const void *)&request.address;
    const struct sockaddr_in6 *six = (const void *)&request.address;
    assert(four->sin_family == AF_INET ? ntohl(four->sin_addr.s_addr) >> 23 == 127 << 1
                                       : IN6_IS_ADDR_LOOPBACK(&six->sin6_addr));
    return 0;
}
