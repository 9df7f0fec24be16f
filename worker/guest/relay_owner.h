/* Which command opened a connection to the proxy. It is a label for people, not a boundary. */
#pragma once

#include "paddock/base/id.h"

/* Whether it could tell. The ports are the client's and the proxy's, both on loopback. */
bool relay_owner_find(int client_port, int proxy_port, char command_id[ID_SIZE]);
