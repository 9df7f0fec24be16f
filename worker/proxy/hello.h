/* Reads the server name from the first bytes of a TLS connection. */
#pragma once

#include "paddock/net/host.h"

#include <stddef.h>

#define HELLO_LIMIT ((size_t)32 * 1024)

/* 1: `name` holds the ClientHello's one server name, in normal form. 0: more bytes are needed. -1: this is no
 * ClientHello, or it does not name exactly one host, or it is not whole within HELLO_LIMIT bytes. */
MUST_CHECK int hello_server_name(const unsigned char *data, size_t size, char name[HOST_SIZE]);
