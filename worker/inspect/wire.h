/* One side of an inspected connection: a socket, perhaps with TLS, seen as two buffers of plain text. */
#pragma once

#include "worker/inspect/share.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>

/* Read-only outside wire.c, but for the contents of `in` and `out`. */
struct wire {
    struct evbuffer *in, *out;
    SSL *tls;                /* NULL for plain text */
    bool ended;              /* nothing more will be added to `in` */
    bool deaf;               /* the peer takes nothing more, so `out` is dropped */
    unsigned long tls_error; /* why TLS failed, or 0 */
    uint64_t sent, received; /* on the socket */

    struct evbuffer *unsent; /* as it goes on the socket */
    const unsigned char *arrived;
    size_t arrived_size;
    struct event *readable, *writable; /* NULL until it has a socket */
    bool reading, writing, finishing;
    int ready; /* EV_READ and EV_WRITE, for its task */
    struct share *share;
    struct task task;
    void (*on_change)(void *arg);
    void *arg;
};

/* `on_change` is called from the loop, after it has read, written or failed, and may free the wire. It must
 * call wire_set_reading, since a wire stops reading by itself while its share is in debt. */
struct wire *wire_new(struct share *share, void (*on_change)(void *arg), void *arg);
/* Takes NULL. */
void wire_free(struct wire *wire);
/* Takes a connected, non-blocking socket. Until then, what is flushed waits. */
void wire_attach(struct wire *wire, int fd);
/* Takes `tls`. What is in `in` is the start of its handshake. Nothing of `out` is sent until that has
 * succeeded. */
void wire_start_tls(struct wire *wire, SSL *tls);

/* Sends as much of `out` as the socket takes, and the rest when it can. */
void wire_flush(struct wire *wire);
/* The same, and then tells the peer that this was all. Without `whole`, TLS is left open, so that the peer
 * can tell that something is missing. */
void wire_finish(struct wire *wire, bool whole);
void wire_set_reading(struct wire *wire, bool wanted);
size_t wire_backlog(const struct wire *wire);
