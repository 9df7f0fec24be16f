/* Holds a TCP port for a child, so that it finds the port free at each restart. */
#pragma once

#include "paddock/base/error.h"

struct port {
    int fd;
    int number;
    char address[300]; /* HOST:PORT, with the real port */
};

/* `address` is HOST:PORT; port 0 takes a free one. The port is held until this process ends. */
MUST_CHECK int port_reserve(struct port *port, const char *address, struct error *err);
