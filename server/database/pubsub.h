/* Topics, such as "command:ID": who waits for what, and telling the other servers. A wake is only a hint that
 * something may have changed; the database has the truth. */
#pragma once

#include "paddock/base/memory.h"

#include <jansson.h>

struct hub_listener {
    /* Must not add or remove a listener. `news` is borrowed, and may be NULL. */
    void (*on_wake)(void *arg, json_t *news);
    void *arg;
    struct topic *topic;
    TAILQ_ENTRY(hub_listener) link;
};

void hub_open(void);
void hub_close(void);

void hub_listen(struct hub_listener *listener, const char *kind, const char *id);
void hub_leave(struct hub_listener *listener);

/* Wakes listeners on every server. */
void hub_publish(const char *topic);
/* These wake listeners on this server alone. */
void hub_wake(const char *topic, json_t *news);
void hub_wake_all(void);
/* A notification from the database. */
void hub_hear(const char *payload);
