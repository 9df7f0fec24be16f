/* Answers a DNS query from what the guest knows, with no real lookup: a name's address is its stand-in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DNS_REPLY_MAX 512

/* Gives the size of the reply, or 0 if the query gets none. */
size_t dns_answer(const uint8_t *query, size_t size, uint8_t reply[DNS_REPLY_MAX]);
