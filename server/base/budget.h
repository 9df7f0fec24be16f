/* Memory for large bodies and answers, by tenant. A claim that does not fit in its tenant's budget waits for
 * the tenant's other claims to end, and never for another tenant's. */
#pragma once

#include "paddock/base/memory.h"

#include <stdbool.h>

/* A zeroed claim holds nothing. Its members are budget.c's. */
struct budget_claim {
    TAILQ_ENTRY(budget_claim) link;
    struct account *account;
    size_t held, wanted;
    struct timer *timer; /* while it waits, and until `done` has been called */
    void (*done)(void *arg, bool granted);
    void *arg;
};

/* Asks for `size` bytes in place of what the claim holds. `done` is called once: at once if they fit, and
 * otherwise when they do, or after a minute. */
void budget_request(struct budget_claim *claim, const char *tenant, size_t size,
                    void (*done)(void *arg, bool granted), void *arg);
/* Records that the claim holds `size` bytes, whether they fit or not; 0 ends it. If it was waiting, its
 * `done` is not called. */
void budget_set(struct budget_claim *claim, const char *tenant, size_t size);
bool budget_is_waiting(const struct budget_claim *claim);
/* Whether the tenant holds its whole budget. */
bool budget_is_spent(const char *tenant);
/* What all claims hold, in bytes, and how many are waiting. */
size_t budget_held(void);
size_t budget_waiting(void);
