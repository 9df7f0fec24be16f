/* One connection to a port in a sandbox. */
#pragma once

#include "cli/client/client.h"

/* Upgrades `path`, then copies bytes between it and the socket, both ways, until both have ended. */
MUST_CHECK int tunnel_carry(const struct client *client, const char *path, int socket, struct error *err);
