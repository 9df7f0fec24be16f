/* Topics, such as "command:ID": who waits for what, and telling the other servers. A wake is only a hint that
 * something may have changed; the database has the truth. */
#pragma once

#include "paddock/base/memory.h"

#include <jansson.h>

struct pubsub_listener {
    /* Must not add or remove a listener. `news` is borrowed, and may be NULL. */
    void (*on_wake)(void *arg, json_t *news);
    void *arg;
    struct topic *topic;
    TAILQ_ENTRY(pubsub_listener) link;
};

void pubsub_open(void);
void pubsub_close(void);

void pubsub_listen(struct pubsub_listener *listener, const char *kind, const char *id);
void pubsub_leave(struct pubsub_listener *listener);

/* Wakes the listeners on this server alone. The topics that a transaction names wake those on every server.
 */
void pubsub_wake(const char *topic, json_t *news);
