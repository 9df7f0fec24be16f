/* One attempt to deliver an event: it looks the host up, has the address guard judge every address, and posts
 * to one of those. It follows no redirect, and keeps nothing of the answer but its status. */
#pragma once

#include "paddock/base/error.h"

#define ATTEMPT_SECONDS 15

/* All of it is borrowed, until attempt_start returns. */
struct attempt_order {
    const char *tenant_id, *tenant, *webhook_id, *url, *sealed;
    const json_t *pin; /* {address, port} if the operator made one through the API, else NULL */
    const json_t *event;
};

struct attempt_outcome {
    long status;       /* 0 if there was no answer */
    const char *error; /* NULL if it was delivered; else a code of docs/webhooks.md */
    double seconds, retry_after;
};

/* `ca_file` may be NULL, for the system's authorities. */
void attempt_open(const char *ca_file);
/* Every attempt must have ended or been cancelled. */
void attempt_close(void);

/* `done` is called once, on a later turn of the loop and within `seconds`, and the attempt is then gone. */
struct attempt *attempt_start(const struct attempt_order *order, double seconds,
                              void (*done)(void *arg, const struct attempt_outcome *outcome), void *arg);
void attempt_cancel(struct attempt *attempt);
