/* Shows a running command's approvals on standard error, and lets a person at the terminal decide them. */
#pragma once

#include "cli/client/client.h"

/* Set `client` and `inline_answers`, and zero the rest. */
struct ask {
    struct client *client;
    bool inline_answers;
    json_t *pending; /* the first is the one being asked */
    bool prompted;
};

/* What an approval is for: "HOST:PORT", or "METHOD HOST:PORT/PATH" with any secrets that it carries. To be
 * freed. */
char *ask_describe(const json_t *approval);

/* Takes in an `approval` event. */
void ask_notice(struct ask *ask, json_t *approval);
/* Prompts, or reads an answer if one is there. It never waits for one. */
void ask_poll(struct ask *ask);
void ask_close(struct ask *ask);
