/* `sudo` with no set-uid file. The guest's program plays three parts:
 *
 *     the client     is what a command runs as `sudo`. It has no privileges
 *     the listener   is in the guest. It checks who asks, and starts a monitor with the asker's tag
 *     the monitor    runs as root. It starts the program, passes signals on, and reports how it ended
 *
 * The client makes a pair of sockets, and sends one to the listener in a datagram. On the pair:
 *
 *     listener   {error}, if it refuses; or
 *     monitor    {}
 *     client     SUDO_DESCRIPTORS descriptors; then {uid, gid, groups, umask, ignored, argc, terminal}, whose
 *                data is the arguments and then the variables, each ended by a NUL
 *     client     {signal, sender}, any number of times
 *     monitor    {status}, as from wait, when the program stops or ends
 */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define SUDO_MONITOR_FLAG "--sudo-monitor"
#define SUDO_DESCRIPTORS 4 /* the standard three, and the working directory */

MUST_CHECK int sudo_listener_open(struct error *err);
/* Whether the sandbox's own user may use it. Until this is called, only root may. */
void sudo_listener_allow(bool allowed);

/* These two give the process's exit code. The monitor's socket is its standard input. */
int sudo_client_main(int argc, char **argv);
int sudo_monitor_main(void);
