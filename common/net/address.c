/* What counts as public follows IANA's special-purpose address registries. A block that they mark as special
 * is refused whole, even the few anycast services in it: no sandbox needs those. */
#include "paddock/net/address.h"

#include "paddock/base/memory.h"
#include "paddock/net/host.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
#define V4(bits, ...) {{AF_INET, {__VA_ARGS__}}, bits}
#define V6(bits, ...) {{AF_INET6, {__VA_ARGS__}}, bits}
// clang-format on

static const struct address_range special[] = {
    V4(8, 0),                                   /* this network */
    V4(8, 10),                                  /* private */
    V4(10, 100, 64),                            /* shared */
    V4(8, 127),                                 /* loopback */
    V4(32, 168, 63, 129, 16),                   /* Azure's host services, at an address that looks public */
    V4(16, 169, 254),                           /* link-local, with most clouds' metadata */
    V4(12, 172, 16),                            /* private */
    V4(24, 192, 0, 0),                          /* protocol assignments */
    V4(24, 192, 0, 2),                          /* documentation */
    V4(24, 192, 31, 196),                       /* AS112 */
    V4(24, 192, 52, 193),                       /* AMT */
    V4(24, 192, 88, 99),                        /* 6to4 relays */
    V4(16, 192, 168),                           /* private */
    V4(24, 192, 175, 48),                       /* AS112 */
    V4(15, 198, 18),                            /* benchmarking */
    V4(24, 198, 51, 100),                       /* documentation */
    V4(24, 203, 0, 113),                        /* documentation */
    V4(3, 224),                                 /* multicast, reserved and broadcast */
    V6(23, 0x20, 0x01),                         /* protocol assignments, with Teredo */
    V6(32, 0x20, 0x01, 0x0d, 0xb8),             /* documentation */
    V6(16, 0x20, 0x02),                         /* 6to4 */
    V6(48, 0x26, 0x20, 0x00, 0x4f, 0x80, 0x00), /* AS112 */
    V6(16, 0x3f, 0xfe),                         /* the former 6bone */
    V6(20, 0x3f, 0xff),                         /* documentation */
};
static const struct address_range global_unicast = V6(3, 0x20);
static const struct address_range nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b);

bool address_parse(const char *text, struct address *address)
{
    *address = (struct address){.family = strchr(text, ':') ? AF_INET6 : AF_INET};
    return inet_pton(address->family, text, address->bytes) == 1;
}

bool address_parse_endpoint(const char *text, struct address *address, int *port)
{
    const char *colon = strrchr(text, ':');
    if (!colon)
        return false;
    size_t bracket = text[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *bare = must(strndup(text + bracket, (size_t)(colon - text) - 2 * bracket));
    *port = host_parse_port(colon + 1);
    return *port > 0 && address_parse(bare, address) && (address->family == AF_INET6) == bracket;
}

bool address_parse_range(const char *text, struct address_range *range)
{
    size_t size = strcspn(text, "/");
    AUTO_FREE char *bare = must(strndup(text, size));
    if (!address_parse(bare, &range->base))
        return false;
    int most = range->base.family == AF_INET ? 32 : 128;
    if (text[size] == '\0')
        range->bits = most;
    else
        range->bits = strcmp(text + size, "/0") == 0 ? 0 : host_parse_port(text + size + 1);
    return range->bits >= 0 && range->bits <= most;
}

void address_print(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    inet_ntop(address->family, address->bytes, text, ADDRESS_TEXT_SIZE);
}

socklen_t address_to_socket(const struct address *address, int port, struct sockaddr_storage *socket)
{
    if (address->family == AF_INET) {
        struct sockaddr_in in = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
        memcpy(&in.sin_addr, address->bytes, sizeof in.sin_addr);
        memcpy(socket, &in, sizeof in);
        return sizeof in;
    }
    struct sockaddr_in6 in = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
    memcpy(&in.sin6_addr, address->bytes, sizeof in.sin6_addr);
    memcpy(socket, &in, sizeof in);
    return sizeof in;
}

static bool within(const struct address *address, const struct address_range *range)
{
    size_t whole = (size_t)range->bits / 8;
    int rest = range->bits % 8;
    if (address->family != range->base.family || memcmp(address->bytes, range->base.bytes, whole) != 0)
        return false;
    return rest == 0 || (address->bytes[whole] ^ range->base.bytes[whole]) >> (8 - rest) == 0;
}

/* NAT64 and ISATAP addresses lead to the IPv4 address in their last four bytes. The other ways to embed one
 * (mapped, compatible, 6to4, Teredo) are refused whatever they hold. */
static bool embeds(const struct address *address, struct address *inner)
{
    const uint8_t *id = address->bytes + 8;
    bool isatap =
        address->family == AF_INET6 && (id[0] & 0xfc) == 0 && memcmp(id + 1, "\x00\x5e\xfe", 3) == 0;
    *inner = (struct address){.family = AF_INET};
    memcpy(inner->bytes, address->bytes + 12, 4);
    return isatap || within(address, &nat64);
}

bool address_in_ranges(const struct address *address, const struct address_range *ranges, size_t count)
{
    struct address inner;
    bool embedding = embeds(address, &inner);
    for (size_t i = 0; i < count; i++)
        if (within(address, &ranges[i]) || (embedding && within(&inner, &ranges[i])))
            return true;
    return false;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    size_t size = a->address.family == AF_INET ? 4 : sizeof a->address.bytes;
    return a->port == b->port && a->address.family == b->address.family &&
           !memcmp(a->address.bytes, b->address.bytes, size);
}

bool address_is_public(const struct address *address)
{
    bool routed = address->family == AF_INET || within(address, &global_unicast) || within(address, &nat64);
    return routed && !address_in_ranges(address, special, COUNT(special));
}
