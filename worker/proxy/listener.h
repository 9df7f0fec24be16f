/* A listening socket in a sandbox's network, from which the proxy takes connections itself. The guest says
 * whose each one is, over a link of its own; see docs/protocols.md. */
#pragma once

#include <event2/bufferevent.h>
#include <stdbool.h>

struct listener_events {
    /* Takes `client`. `command_id` may be NULL. */
    void (*on_connection)(void *arg, struct bufferevent *client, int client_port, const char *command_id,
                          bool interactive);
    /* The guest has gone, or has broken the protocol. This must free the listener. */
    void (*on_end)(void *arg);
};

struct listener;
/* Takes both descriptors, and borrows `scope_id` and `events`. Gives NULL if the proxy has too many; the
 * guest then goes on relaying. */
struct listener *listener_new(const char *scope_id, int socket, int link,
                              const struct listener_events *events, void *arg);
/* Takes NULL. */
void listener_free(struct listener *listener);
/* A new connection to the guest, which treats it as coming from this client. Gives NULL if the guest has not
 * taken the earlier ones. Takes NULL.
 */
struct bufferevent *listener_dial_guest(struct listener *listener, int client_port);
