/* DNS queries from inside a sandbox. An address that is given leads back to a name that is safe in a CONNECT.
 */
/* Links: worker/guest/dns_answer.c worker/guest/stand_in.c */
#include "worker/guest/dns_answer.h"
#include "worker/guest/stand_in.h"

#include <assert.h>
#include <netinet/in.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t reply[DNS_REPLY_MAX], again[DNS_REPLY_MAX];
    size_t used = dns_answer(data, size, reply);
    assert(used <= DNS_REPLY_MAX && dns_answer(reply, used, again) == 0);
    assert(dns_answer(data, size, again) == used && !memcmp(reply, again, used));
    if (!used || !reply[7] || memcmp(reply + used - 6, "\0\4", 2) != 0)
        return 0;
    uint32_t address;
    memcpy(&address, reply + used - 4, 4);
    const char *name = ntohl(address) == INADDR_LOOPBACK ? "localhost" : stand_in_name(ntohl(address));
    assert(name && *name && strlen(name) <= 253);
    assert(!name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")]);
    return 0;
}
