/* The worker's end of one sandbox's socket. A guest is known by the socket that it dials, and nothing else.
 */
#pragma once

#include "worker/sandbox/sandbox.h"

#include <event2/bufferevent.h>

struct channel;

/* A request that the guest answers, with a reply or by dialling back. `on_answer` is called once, unless the
 * call is dropped: with an error, a pid, or a connection that it takes. */
struct channel_call {
    TAILQ_ENTRY(channel_call) link;
    struct channel *channel; /* NULL unless it is under way */
    json_int_t number;
    bool wants_connection;
    struct timer *deadline;
    void (*on_answer)(void *arg, const struct error *err, json_int_t pid, struct bufferevent *connection);
    void *arg;
};

struct channel *channel_open(struct sandbox *sandbox, struct error *err);
/* Fails the calls that are under way. Takes NULL. */
void channel_close(struct channel *channel);
bool channel_is_connected(const struct channel *channel);
/* Bytes that the guest has not taken yet. Takes NULL. */
size_t channel_unsent(const struct channel *channel);

/* These need a connected channel. */
void channel_send(struct channel *channel, const json_t *head, const void *data, size_t size);
/* The caller has set `wants_connection`, `on_answer` and `arg`. Adds `call` to `head`. */
void channel_call(struct channel *channel, struct channel_call *call, json_t *head, const void *data,
                  size_t size);
void channel_drop_call(struct channel_call *call);
/* Refuses more work for a guest that does not keep up. */
MUST_CHECK int channel_check_room(const struct channel *channel, struct error *err);
