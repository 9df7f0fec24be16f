/* Copies bytes both ways between two connections, with back-pressure, passing on half-closes. */
#pragma once

#include <event2/bufferevent.h>
#include <stdbool.h>
#include <stdint.h>

struct relay;

/* Takes both, with whatever their buffers hold, and clears their timeouts. `on_end` is called once, on a
 * later turn of the loop, when both directions have ended; it should call relay_free. */
struct relay *relay_new(struct bufferevent *near, struct bufferevent *far, void (*on_end)(void *arg),
                        void *arg);
/* Each direction buffers at most about twice this; 256 KiB unless set. At least 4 KiB. */
void relay_limit(struct relay *relay, size_t high_water);
/* At each read the relay asks `may_go_on`, with the `arg` of relay_new. After a
 * no, it passes that read on, and makes no other until relay_resume. */
void relay_pace(struct relay *relay, bool (*may_go_on)(void *arg));
void relay_resume(struct relay *relay);
/* Ends the relay as soon as `near` has finished sending, without waiting for `far` to close too. */
void relay_end_with_near(struct relay *relay);
/* Whether `far` has closed both directions, and all that it sent has been passed on. */
bool relay_is_spent(const struct relay *relay);
/* Bytes copied so far from near to far, and from far to near. */
uint64_t relay_sent(const struct relay *relay);
uint64_t relay_received(const struct relay *relay);
/* Frees both bufferevents, at any time. */
void relay_free(struct relay *relay);

/* With libevent's own header, a buffer's block then stays within 256 KiB. */
#define RELAY_BURST_MAX ((size_t)255 * 1024)
/* libevent 2.1 reads 4 KiB a turn. Once the connection's input is empty, this moves the rest of a burst from
 * its socket to `out`, and says how much. An end, an error and TLS are left to libevent. */
size_t relay_read_burst(struct bufferevent *from, struct evbuffer *out, size_t most);
/* For a read callback: if libevent's read was full, the rest of the burst is added to the input. */
void relay_read_ahead(struct bufferevent *from);
/* Drains `bytes` into the connection. A plain socket gets what it will take at once, and not on the loop's
 * next turn. */
void relay_write(struct bufferevent *to, struct evbuffer *bytes);
