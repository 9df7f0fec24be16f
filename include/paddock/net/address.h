/* IP addresses and ranges, and which of them are public. These are pure functions; address_guard.h applies
 * them. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define ADDRESS_TEXT_SIZE 46

struct address {
    int family; /* AF_INET, which uses the first four bytes, or AF_INET6 */
    uint8_t bytes[16];
};

/* Where a pin leads. */
struct endpoint {
    struct address address;
    int port; /* 0 for the one that was asked for */
};

struct address_range {
    struct address base;
    int bits;
};

MUST_CHECK bool address_parse(const char *text, struct address *address);
/* ADDRESS:PORT, with brackets around IPv6. */
MUST_CHECK bool address_parse_endpoint(const char *text, struct address *address, int *port);
/* ADDRESS/BITS, or one address. */
MUST_CHECK bool address_parse_range(const char *text, struct address_range *range);
void address_print(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
socklen_t address_to_socket(const struct address *address, int port, struct sockaddr_storage *socket);

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

bool address_is_public(const struct address *address);
/* Whether the address, or an IPv4 address that it embeds, lies in one of the ranges. */
bool address_in_ranges(const struct address *address, const struct address_range *ranges, size_t count);
