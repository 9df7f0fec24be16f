/* Which command opened a connection to the proxy. It is a label for people, not a boundary. */
#pragma once

#include "paddock/base/id.h"

/* Whether it could tell. The ports are those of the client's socket. */
bool relay_owner_find(int client_port, int server_port, char command_id[ID_SIZE]);
