/* The ports of a sandbox, which a request names by its host, PORT-ID.DOMAIN, or by two headers. */
#pragma once

#include "server/call/call.h"

struct e2b_port {
    int number;
    char sandbox[33];
    bool by_host;
};

/* Whether the request names a port. */
bool e2b_port_of(const struct http_request *http, struct e2b_port *port);
