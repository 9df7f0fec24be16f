/* Finds out when something in the sandbox first accepts a connection on a port. */
#pragma once

struct port_watch;

/* Calls `on_open` once, on a later turn of the loop. */
struct port_watch *port_watch_new(int port, void (*on_open)(void *arg), void *arg);
/* Takes NULL, and may be called from `on_open`. */
void port_watch_free(struct port_watch *watch);
