#include "server/base/budget.h"

#include "paddock/base/loop.h"
#include "paddock/base/map.h"

#include <stdlib.h>

#define TENANT_BUDGET (192 * MIB)
/* Once all tenants together hold this much, each has a smaller budget. One tenant alone cannot get there. */
#define CROWDED (512 * MIB)
#define CROWDED_TENANT_BUDGET (48 * MIB)
#define PATIENCE_SECONDS 60

struct account {
    char *tenant;
    size_t held, claims;
};

static struct map accounts;
static TAILQ_HEAD(, budget_claim) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static size_t all_held, waiting_count;

static size_t allowance(void)
{
    return all_held > CROWDED ? CROWDED_TENANT_BUDGET : TENANT_BUDGET;
}

/* A claim fits only if twice its size is free, so that large claims always leave room for small ones. */
static bool fits(const struct account *account, size_t size)
{
    return !account->held || account->held + 2 * size <= allowance();
}

static void open_account(struct budget_claim *claim, const char *tenant)
{
    if (claim->account)
        return;
    if (!(claim->account = map_get(&accounts, tenant))) {
        claim->account = xcalloc(sizeof *claim->account);
        claim->account->tenant = xstrdup(tenant);
        map_put(&accounts, claim->account->tenant, claim->account);
    }
    claim->account->claims++;
}

static void close_account(struct budget_claim *claim)
{
    struct account *account = TAKE(claim->account);
    if (--account->claims)
        return;
    map_remove(&accounts, account->tenant);
    free(account->tenant);
    free(account);
}

static void hold(struct budget_claim *claim, size_t size)
{
    claim->account->held += size - claim->held;
    all_held += size - claim->held;
    claim->held = size;
}

static void stop_waiting(struct budget_claim *claim)
{
    if (!claim->wanted)
        return;
    TAILQ_REMOVE(&waiting, claim, link);
    waiting_count--;
    claim->wanted = 0;
}

static void grant_what_fits(void)
{
    TAILQ_FOREACH_SAFE (claim, &waiting, link) {
        if (!fits(claim->account, claim->wanted))
            continue;
        hold(claim, claim->wanted);
        stop_waiting(claim);
        timer_set(claim->timer, 0);
    }
}

static void on_timer(void *arg)
{
    struct budget_claim *claim = arg;
    bool granted = !claim->wanted;
    stop_waiting(claim);
    timer_free(TAKE(claim->timer));
    claim->done(claim->arg, granted);
}

void budget_set(struct budget_claim *claim, const char *tenant, size_t size)
{
    if (!size && !claim->account)
        return;
    bool shrinks = size < claim->held;
    open_account(claim, tenant);
    stop_waiting(claim);
    timer_free(TAKE(claim->timer));
    hold(claim, size);
    if (!size)
        close_account(claim);
    if (shrinks)
        grant_what_fits();
}

void budget_request(struct budget_claim *claim, const char *tenant, size_t size,
                    void (*done)(void *arg, bool granted), void *arg)
{
    budget_set(claim, tenant, 0);
    open_account(claim, tenant);
    if (fits(claim->account, size)) {
        hold(claim, size);
        done(arg, true);
        return;
    }
    *claim = (struct budget_claim){.account = claim->account,
                                   .wanted = size,
                                   .timer = timer_new(on_timer, claim),
                                   .done = done,
                                   .arg = arg};
    TAILQ_INSERT_TAIL(&waiting, claim, link);
    waiting_count++;
    timer_set(claim->timer, PATIENCE_SECONDS);
}

bool budget_is_waiting(const struct budget_claim *claim)
{
    return claim->timer;
}

bool budget_is_spent(const char *tenant)
{
    const struct account *account = map_get(&accounts, tenant);
    return account && account->held >= allowance();
}

size_t budget_held(void)
{
    return all_held;
}

size_t budget_waiting(void)
{
    return waiting_count;
}
