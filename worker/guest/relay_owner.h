/* Which command opened a connection to the proxy. It is a label for people, not a boundary. */
#pragma once

#include "paddock/base/id.h"

enum relay_owner {
    OWNER_UNKNOWN,
    OWNER_OF_SOCKET,
    OWNER_OF_ALL, /* no other command has a process */
};

/* The ports are those of the client's socket. */
enum relay_owner relay_owner_find(int client_port, int server_port, char command_id[ID_SIZE]);
