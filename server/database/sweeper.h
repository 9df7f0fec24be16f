/* Runs api.sweep once a second. */
#pragma once

/* In seconds. */
struct sweeper_retention {
    long output, events, idempotency, egress;
};

void sweeper_open(const struct sweeper_retention *retention);
void sweeper_close(void);
