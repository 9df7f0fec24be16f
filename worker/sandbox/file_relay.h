/* Carries one file call between a server's link and a helper, with back-pressure. The helper's bytes are
 * passed on unread. The server's frames are read, to find the one that ends the call. */
#pragma once

#include <event2/bufferevent.h>
#include <jansson.h>

struct file_relay;

/* It borrows both connections. `on_end` is called once, on a later turn of the loop, and should call
 * file_relay_free. If it gets the server's `done` frame, both connections can serve another call. */
struct file_relay *file_relay_new(struct bufferevent *server, struct bufferevent *helper,
                                  void (*on_end)(void *arg, const json_t *done), void *arg);
void file_relay_free(struct file_relay *relay);
