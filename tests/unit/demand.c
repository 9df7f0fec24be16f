/* The pool's sizes follow demand, within their bounds, and no tenant takes another's part. */
/* Links: worker/sandbox/demand.c worker/base/settings.c */
#include "worker/sandbox/demand.h"
#include "tests/unit/tap.h"
#include "worker/base/settings.h"

static struct demand all[DEMAND_KINDS];
static double now = 1000;

static void clear(void)
{
    for (int i = 0; i < DEMAND_KINDS; i++)
        demand_clear(&all[i]);
}

/* A new kind, of which so many scopes come at once. */
static struct demand *burst(const char *tenant_id, int scopes)
{
    struct demand *demand = demand_place(all, tenant_id);
    demand_clear(demand);
    now += 2;
    while (scopes--)
        demand_ask(demand, tenant_id, 0, now);
    return demand;
}

static void review(struct demand *demand)
{
    demand_review(demand, now += DEMAND_REVIEW_SECONDS);
}

static void test_growing_and_shrinking(void)
{
    is_int(burst("a", 1)->size, 0, "a kind that was asked for once gets no blanks");
    is_int(burst("a", 2)->size, settings.pool, "asked for twice, it gets the least size");
    is_int(burst("a", 5000)->size, settings.pool + settings.pool_burst, "a flood is bounded");
    struct demand *demand = burst("a", 50);
    is_int(demand->size, 50, "a burst makes it as large as the burst");
    review(demand);
    for (long ready = 50; ready; ready--)
        demand_ask(demand, "a", ready, now);
    review(demand);
    is_int(demand->size, 50, "and it stays so while all of it is used");
    review(demand);
    is_int(demand->size, 25, "unused, it is halved");
    for (int i = 0; i < 5; i++) {
        demand_ask(demand, "a", demand->size, now);
        review(demand);
    }
    is_int(demand->size, settings.pool, "a trickle of scopes lets it fall to the least size");
    demand = burst("a", 50);
    demand_share(all, true);
    is_int(demand->size, settings.pool, "and a shortage does so at once");
}

static void test_taking(void)
{
    struct demand *demand = burst("a", 2);
    ok(demand_ask(demand, "a", 1, now), "a kind's only tenant may take its last blank");
    ok(demand_ask(demand, "b", 1, now), "so may a tenant that has not just asked");
    ok(demand_ask(demand, "a", 2, now) && !demand_ask(demand, "a", 1, now), "one in a rush leaves it");
    ok(demand_ask(demand, "a", 1, now + 2), "until it has paused");
}

static void test_sharing(void)
{
    const struct demand *modest = burst("modest", 10), *other = burst("other", 500);
    for (int i = 0; i < 100; i++)
        burst("greedy", 500);
    demand_share(all, false);
    long total = 0, kinds = 0;
    for (int i = 0; i < DEMAND_KINDS; i++) {
        total += all[i].allowed;
        kinds += !strcmp(all[i].owner, "greedy");
    }
    is_int(total, 4 * settings.pool + settings.pool_burst, "the whole pool is bounded");
    is_int(kinds, DEMAND_KINDS_OF_TENANT, "and so are a tenant's kinds");
    is_int(modest->allowed, 10, "a modest tenant gets all that it wants");
    is_int(other->allowed, (total - 10) / 2, "and two that want more halve the rest, whatever their kinds");
    for (int i = 0; i < 100; i++)
        burst((const char *[]){"w", "x", "y", "z"}[i % 4], 2);
    is_str(modest->owner, "modest", "a full table takes from those with the most kinds");
}

static void test_shortage(void)
{
    const struct demand *modest = burst("modest", 2);
    for (int i = 0; i < DEMAND_KINDS - 1; i++)
        burst((const char *[]){"x", "y", "z"}[i % 3], 2);
    demand_share(all, true);
    long total = 0;
    for (int i = 0; i < DEMAND_KINDS; i++)
        total += all[i].allowed;
    is_int(total, 4 * settings.pool, "in a shortage, many small kinds do not keep the room for bursts");
    is_int(modest->allowed, settings.pool, "and a tenant with one kind keeps its blanks");
}

int main(void)
{
    void (*const tests[])(void) = {test_growing_and_shrinking, test_taking, test_sharing, test_shortage};
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        tests[i]();
        clear();
    }
    return tap_done();
}
