/* Keeps the proxy's process running. One that dies, hangs or breaks the protocol is replaced. */
#pragma once

#include "paddock/protocol/conduit.h"

struct child_events {
    /* The proxy reads hostile input, so its frames are not trusted. If this fails, the proxy is replaced. */
    int (*on_frame)(const struct frame *frame, struct error *err);
    /* The proxy has gone, with all that it was told. What is sent from now on goes to the next. */
    void (*on_lost)(void);
};

/* Starts it, and fails if it does not accept the settings. */
MUST_CHECK int child_open(const struct child_events *events, struct error *err);
/* Lets it close and report its connections, and waits until it has gone. */
void child_close(void);

/* NULL once it is closed. */
struct conduit *child_conduit(void);
/* Counts from 1. */
unsigned child_generation(void);
/* Takes `head`. Does nothing once it is closed. */
void child_send(json_t *head, const void *data, size_t size);
/* Gives it the journal, unless it has it. Until then it lets no connection start. */
void child_offer_journal(void);
/* Call it after each sync that succeeded. */
void child_server_seen(void);
