/* Runs api.sweep and api.sweep_packs, each once a second. */
#pragma once

/* In seconds. For the last two, 0 is for ever. */
struct sweeper_retention {
    long output, events, idempotency, egress, commands, audit;
};

void sweeper_open(const struct sweeper_retention *retention);
void sweeper_close(void);
