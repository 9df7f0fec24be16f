/* The listener's address, and passing descriptors. These return -1 with errno set. */
#pragma once

#include "paddock/base/error.h"

#include <sys/socket.h>

/* The listener's socket, non-blocking. Its name is abstract, so no command can remove or replace it. */
MUST_CHECK int sudo_socket_bind(void);
MUST_CHECK int sudo_socket_connect(void);
/* At most SUDO_DESCRIPTORS of them, with this process's credentials. */
MUST_CHECK int sudo_socket_send(int socket, const int *fds, size_t count);
/* Fails unless just `count` came. `sender` is NULL, or gets credentials that the kernel has checked. */
MUST_CHECK int sudo_socket_receive(int socket, int *fds, size_t count, struct ucred *sender);
